import pytest

from standfast import InputError
from standfast.files import check_output, write_text


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("hard", "it is an input"),
        ("soft", "it is an input"),
        ("kept", "write-protected"),
        ("loop", "symbolic links"),
        ("x" * 300, "too long"),
    ],
)
def test_an_output_that_would_fail_or_do_harm_is_refused(tmp_path, name, words):
    data = tmp_path / "data"
    data.touch()
    (tmp_path / "hard").hardlink_to(data)
    (tmp_path / "soft").symlink_to(data)
    (tmp_path / "kept").touch(0o444)
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(InputError, match=words):
        check_output(tmp_path / name, [data])


def test_a_link_is_written_through_and_a_private_file_stays_private(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    check_output(link)
    write_text(link, "new")
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("new", 0o600)
    assert sorted(tmp_path.iterdir()) == [link, target]
