"""With --fail-on-skip, as in CI, a test that is skipped fails the run: otherwise it would pass unseen for ever.

PYTEST_DONT_REWRITE: conftest.py imports this before pytest loads it.
"""

import pytest

NO_DATASETS = "LOGIT_SPARK_DATASETS does not name the folder of public data files"
ALLOWED = {
    NO_DATASETS,  # The files are not in the repository, and .ci/run cannot fetch them.
}


def pytest_addoption(parser):
    parser.addoption("--fail-on-skip", action="store_true", help="fail if a test is skipped, or is expected to fail")


def pytest_configure(config):
    if config.getoption("fail_on_skip"):
        config.pluginmanager.register(Guard())


class Guard:
    def __init__(self):
        self.refused = []

    def pytest_runtest_logreport(self, report):
        if report.skipped and (reason := reason_of(report)) not in ALLOWED:
            self.refused.append(f"{report.nodeid}: {reason}")

    pytest_collectreport = pytest_runtest_logreport

    def pytest_sessionfinish(self, session):
        if self.refused and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter):
        if self.refused:
            terminalreporter.section("skips that tests/skips.py does not allow", red=True)
            terminalreporter.line("\n".join(self.refused))


def reason_of(report):
    if hasattr(report, "wasxfail"):
        return f"expected to fail: {report.wasxfail}"
    *_, reason = report.longrepr
    return reason.removeprefix("Skipped: ")
