"""The guard that makes a skipped test fail CI."""

import pytest

from tests import skips

SKIPPING = {
    "in a test": "def test_it(): pytest.skip('no server')",
    "by a mark": "@pytest.mark.skipif(True, reason='no server')\ndef test_it(): pass",
    "in a fixture": "@pytest.fixture\ndef server(): pytest.skip('no server')\ndef test_it(server): pass",
    "in collection": "pytest.importorskip('no_server', reason='no server')",
    "as a failure": "@pytest.mark.xfail(reason='no server')\ndef test_it(): assert False",
}


def run(pytester, source, *flags):
    pytester.makepyfile(test_skipping=f"import pytest\n{source}", test_passing="def test_it(): pass")
    return pytester.runpytest_inprocess(*flags, plugins=[skips])


@pytest.fixture(autouse=True)
def no_other_plugins(monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")


@pytest.mark.parametrize("how", SKIPPING)
def test_a_skip_fails_the_run_only_on_request(pytester, how):
    assert run(pytester, SKIPPING[how]).ret == pytest.ExitCode.OK
    guarded = run(pytester, SKIPPING[how], "--fail-on-skip")
    assert guarded.ret == pytest.ExitCode.TESTS_FAILED
    guarded.stdout.fnmatch_lines(["test_skipping.py*: *no server"])


def test_a_listed_skip_is_allowed(pytester):
    result = run(pytester, f"def test_it(): pytest.skip({skips.NO_DATASETS!r})", "--fail-on-skip")
    result.assert_outcomes(passed=1, skipped=1)
    assert result.ret == pytest.ExitCode.OK
