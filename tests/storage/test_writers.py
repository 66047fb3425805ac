import os
import stat
import struct
from contextlib import nullcontext
from unittest.mock import Mock

import pytest

from logit_spark.errors import OutputError
from logit_spark.storage.disk import DiskStore
from logit_spark.storage.writers import check_output, read_file, write_file, write_folder

OLD = {"model.json": b"old", "metrics.json": b"old"}
NEW = {"model.json": b"new", "metrics.json": b"new"}


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def out(tmp_path):
    write_folder(tmp_path / "out", OLD, overwrite=False)
    return tmp_path / "out"


def test_output_is_replaced_only_with_overwrite(out):
    with pytest.raises(OutputError, match="--overwrite"):
        check_output(out, overwrite=False)
    write_folder(f"file://{out}/", NEW, overwrite=True)
    assert contents(out) == NEW
    assert os.listdir(out.parent) == ["out"]


def test_files_and_nested_folders(tmp_path):
    for overwrite in (False, True):
        write_file(tmp_path / "a" / "b.gz", b"plain", overwrite=overwrite)
        write_folder(tmp_path / "export", {"data/x": b"1"}, overwrite=overwrite)
    assert read_file(tmp_path / "a" / "b.gz") == b"plain"
    assert read_file(tmp_path / "export" / "data" / "x") == b"1"
    with pytest.raises(FileNotFoundError):
        read_file(tmp_path / "none")
    with pytest.raises(OutputError, match="is a folder"):
        write_file(tmp_path / "export", b"", overwrite=True)
    with pytest.raises(OutputError, match="cannot be written"):
        write_file(tmp_path / "a" / "b.gz" / "c", b"", overwrite=True)


def test_overwrite_spares_other_files(out):
    with pytest.raises(OutputError, match=r"model\.json"):
        write_folder(out, {"metrics.json": b"new"}, overwrite=True)
    (out / "notes.txt").write_text("mine")
    with pytest.raises(OutputError, match=r"notes\.txt"):
        write_folder(out, NEW, overwrite=True)
    assert contents(out) == OLD | {"notes.txt": b"mine"}


@pytest.mark.parametrize("name", ["out", "out/model.json", "o*/*.json", "link", "out/../out", "."])
def test_overwrite_spares_the_input(out, monkeypatch, name):
    monkeypatch.chdir(out.parent)
    os.symlink(out, "link")
    with pytest.raises(OutputError, match="input"):
        write_folder(out, NEW, overwrite=True, inputs=[name])
    assert contents(out) == OLD


def test_a_failed_write_leaves_the_earlier_output(out):
    with pytest.raises(TypeError):
        write_folder(out, {"model.json": b"new", "metrics.json": None}, overwrite=True)
    assert contents(out.parent) == {f"out/{name}": data for name, data in OLD.items()}


@pytest.mark.parametrize(
    ("read", "output", "is_refused"),
    [
        ("lake", "lake/model", True),
        ("lake", "lake/a/b", True),
        ("link", "lake/model", True),
        ("lake/*", "lake/model", True),
        ("lake/*/*.json", "lake/model", True),
        ("{sea,lake}", "lake/model", True),
        ("lake", "lake/_models/a", False),
        ("lake/*", "lake/_model", False),
        ("lake/*.csv", "lake/model", False),
        ("lake/*/rows.csv", "lake/model", False),
        ("lake", "lake2", False),
    ],
)
def test_an_output_that_the_next_run_would_read_is_refused(tmp_path, read, output, is_refused):
    (tmp_path / "lake").mkdir()
    (tmp_path / "link").symlink_to("lake")
    with pytest.raises(OutputError, match="next run would read") if is_refused else nullcontext():
        write_folder(tmp_path / output, NEW, overwrite=False, inputs=[f"{tmp_path}/{read}"])
    assert (tmp_path / output).exists() != is_refused


@pytest.fixture(params=[True, False], ids=["exchange", "journal"])
def either_way(request, monkeypatch):
    monkeypatch.setattr(DiskStore, "exchanges", request.param)


def access(path):
    status = path.stat()
    return stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid


@pytest.mark.usefixtures("either_way")
def test_the_mode_group_and_owner_are_kept(out):
    owner, group = (1234, 4321) if os.geteuid() == 0 else (os.geteuid(), max(os.getgroups()))
    modes = {out: 0o2750, out / "model.json": 0o600, out / "metrics.json": 0o640}
    for path, mode in modes.items():
        os.chown(path, owner, group)
        path.chmod(mode)
    write_folder(out, NEW, overwrite=True)
    write_file(out / "model.json", b"newer", overwrite=True)
    assert {path: access(path) for path in modes} == {path: (mode, owner, group) for path, mode in modes.items()}


@pytest.mark.parametrize(("before", "after"), [(0o664, 0o604), (0o640, 0o600), (0o604, 0o600)])
def test_a_group_that_cannot_be_kept_gives_no_access_to_another(out, monkeypatch, before, after):
    old, real = out / "model.json", os.stat
    old.chmod(before)

    def with_another_group(path, **keywords):
        status = real(path, **keywords)
        return os.stat_result([*status[:5], status.st_gid + (path == str(old)), *status[6:]])

    with monkeypatch.context() as patch:
        patch.setattr(os, "stat", with_another_group)
        patch.setattr(os, "chown", Mock(side_effect=PermissionError))
        write_folder(out, NEW, overwrite=True)
    assert access(old)[0] == after


@pytest.mark.usefixtures("either_way")
def test_an_acl_is_kept_and_none_is_gained(out):
    def acl(user):
        entries = [(0x01, 7, -1), (0x02, 5, user), (0x04, 0, -1), (0x10, 5, -1), (0x20, 0, -1)]
        return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)

    name = "system.posix_acl_access"
    os.setxattr(out.parent, "system.posix_acl_default", acl(1111))
    for path in (out, out / "model.json"):
        os.setxattr(path, name, acl(2222))
    write_folder(out, NEW, overwrite=True)
    assert os.getxattr(out, name) == os.getxattr(out / "model.json", name) == acl(2222)
    assert (os.listxattr(out), os.listxattr(out / "metrics.json")) == ([name], [])


def test_a_mount_point_is_replaced(out, monkeypatch):
    def within_one_mount(move):
        def checked(source, target):
            if str(source).startswith(f"{out}/") != str(target).startswith(f"{out}/"):
                raise OSError("Invalid cross-device link")
            move(source, target)

        return checked

    for name in ("rename", "replace"):
        monkeypatch.setattr(os, name, within_one_mount(getattr(os, name)))
    monkeypatch.setattr(DiskStore, "exchange", lambda *_: False)
    write_folder(out, NEW, overwrite=True)
    assert contents(out) == NEW


def test_a_link_stays_a_link(out):
    link = out.with_name("link")
    link.symlink_to(out)
    write_folder(link, NEW, overwrite=True)
    assert link.is_symlink()
    assert contents(out) == NEW


def test_a_read_is_tried_again_if_the_file_changed_meanwhile(out, monkeypatch):
    failures, read = [OSError("RemoteFileChangedException")], DiskStore.read

    def read_or_fail(store, path):
        if failures:
            raise failures.pop()
        return read(store, path)

    monkeypatch.setattr(DiskStore, "read", read_or_fail)
    assert read_file(out / "model.json") == b"old"
