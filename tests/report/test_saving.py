"""Saving over a file changes its contents and nothing else."""

import os

import pytest

import assumptio as asm

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")
REPORT = asm.Report(asm.published(2.0, se=0.5).relax(asm.Bias(asm.Parameter("b"))), title="Mine")


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o664])
def test_permissions_are_kept(tmp_path, mode):
    target = tmp_path / "report.json"
    target.write_text("old")
    target.chmod(mode)
    REPORT.save(target)
    assert target.stat().st_mode & 0o777 == mode
    assert "Mine" in target.read_text()
    assert list(tmp_path.iterdir()) == [target]


def test_a_private_report_has_private_figures(tmp_path):
    (tmp_path / "report.md").touch(mode=0o600)
    REPORT.save(tmp_path / "report.md")
    assert (tmp_path / "report-md-figures").stat().st_mode & 0o077 == 0


def test_a_link_is_followed(tmp_path):
    (tmp_path / "paper").mkdir()
    real, link = tmp_path / "paper" / "real.md", tmp_path / "link.md"
    real.write_text("old")
    link.symlink_to(real)
    REPORT.save(link)
    assert link.is_symlink()
    assert "link-md-figures/" in real.read_text(encoding="utf-8")
    assert any((real.parent / "link-md-figures").iterdir())
