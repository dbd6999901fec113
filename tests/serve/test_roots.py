import pytest

from pathcamp_serve.roots import NotAllowed, check_files, check_name


@pytest.fixture
def root(tmp_path):
    for name in ("root/a.svs", "root-too/a.svs", "outside/a.svs"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_bytes(b"pixels")
    return tmp_path / "root"


def test_one_refusal_covers_every_way_out_whether_or_not_the_file_exists(root):
    (root / "out").symlink_to(root.with_name("outside"))
    (root.with_name("outside") / "in").symlink_to(root)
    folders = [
        f"{root}/../outside",
        f"{root}/out",
        f"{root}-too",
        f"{root.parent}/outside/in",
        "root",
        f"file://{root}",
    ]
    folders += [f"{root}/\0", "s3://lab/slides-too", "s3://lab/slides/..", "s3://other/slides"]
    refusals = set()
    for location in (f"{folder}/{name}" for folder in folders for name in ("a.svs", "missing.svs")):
        with pytest.raises(NotAllowed) as refusal:
            check_name(location, [str(root), "s3://lab/slides"])
        refusals.add(str(refusal.value))
    assert len(refusals) == 1


def test_links_that_stay_inside_are_followed_and_a_root_may_be_one(root):
    (root / "b.svs").symlink_to("a.svs")
    (alias := root.with_name("alias")).symlink_to(root)
    for location in (root / "b.svs", alias / "b.svs"):
        assert check_files(str(location), [str(alias)]) is None
    assert check_name("s3://lab/slides/2026/a.svs", ["s3://lab/slides"]) is None


@pytest.mark.parametrize("name", ["a.vms", "renamed.tif"])
@pytest.mark.parametrize("named", ["../outside/a.svs", "../outside/missing.jpg", "link.jpg"])
def test_a_hamamatsu_index_cannot_name_a_file_outside(root, name, named):
    (root / "link.jpg").symlink_to("../outside/a.svs")
    index = "[Virtual Microscope Specimen]\r\nReference=a/b\r\nImageFile={}\r\n"
    (root / name).write_text(index.format("a.jpg"))
    check_files(str(root / name), [str(root)])
    (root / name).write_text(index.format(named))
    with pytest.raises(NotAllowed):
        check_files(str(root / name), [str(root)])


@pytest.mark.parametrize("fault", ["index", "link"])
def test_a_mirax_folder_cannot_lead_outside(root, fault):
    (root / "a.mrxs").touch()
    (root / "a").mkdir()
    (root / "a/Slidedat.ini").write_text("[DATAFILE]\nFILE_0 = Data0000.dat\n")
    check_files(str(root / "a.mrxs"), [str(root)])
    if fault == "index":
        (root / "a/Slidedat.ini").write_text("[DATAFILE]\nFILE_0 = ../../outside/a.svs\n")
    else:
        (root / "a/more").symlink_to("../../outside")
    with pytest.raises(NotAllowed):
        check_files(str(root / "a.mrxs"), [str(root)])


def test_a_dicom_folder_cannot_lead_outside(root):
    (root / "a.dcm").touch()
    check_files(str(root / "a.dcm"), [str(root)])
    (root / ".b.dcm").symlink_to("../outside/a.svs")
    with pytest.raises(NotAllowed):
        check_files(str(root / "a.dcm"), [str(root)])
