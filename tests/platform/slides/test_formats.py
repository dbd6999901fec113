import subprocess
import sys

import pytest
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, VLWholeSlideMicroscopyImageStorage

from pathcamp.errors import InputError
from pathcamp.slides.cohort import feature_paths, named_slides, shard_of
from pathcamp.slides.formats import files_of_slide, is_slide, slide_name, slides_under
from tests.platform.slides.drawn import good_slide, tissue


def write_dicom(path, series):
    header = Dataset()
    header.SOPClassUID, header.SOPInstanceUID, header.SeriesInstanceUID = (
        VLWholeSlideMicroscopyImageStorage,
        "1.9",
        series,
    )
    header.file_meta = FileMetaDataset()
    header.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    header.save_as(path, enforce_file_format=True)


def test_names_keep_their_dots():
    files = ["a/TCGA-1.2F.svs", "s3://b/TCGA-1.2F.OME.TIF", "TCGA-1.2F.pt", "TCGA-1.2F"]
    assert {slide_name(file) for file in files} == {"TCGA-1.2F"}


def test_tiles_are_told_from_slides(tmp_path):
    for name, width in {"tile.png": 64, "tile.tif": 64, "wide.png": 4097, "wide.tif": 4097}.items():
        tissue(width, 16).save(tmp_path / name)
    good_slide(tmp_path / "pyramid.tif")
    (tmp_path / "broken.png").write_text("not an image")
    slides = {path.name for path in tmp_path.iterdir() if is_slide(str(path))}
    assert slides == {"wide.png", "wide.tif", "pyramid.tif"}


def test_a_folder_gives_each_slide_once_and_passes_over_nothing_in_silence(tmp_path):
    (tmp_path / "m").mkdir()
    for name in ("m.mrxs", "m/Data0000.dat", "m/inside.tif", "x.vsi", "y.isyntax", "broken.tif", "z.dcm", "._a.svs"):
        (tmp_path / name).write_bytes(b"?")
    for name, series in {"a1.dcm": "1.1", "a2.dcm": "1.1", "b1.dcm": "1.2"}.items():
        write_dicom(tmp_path / name, series)
    tissue().save(tmp_path / "small.png")
    notes = []
    found = [slide.removeprefix(f"{tmp_path}/") for slide in slides_under(str(tmp_path), notes.append)]
    assert found == ["a1.dcm", "b1.dcm", "broken.tif", "m.mrxs", "x.vsi", "y.isyntax", "z.dcm"]
    assert "left out 1 plain image" in notes[0].note
    assert files_of_slide(f"{tmp_path}/a2.dcm") == [f"{tmp_path}/a2.dcm", f"{tmp_path}/a1.dcm"]
    assert len(files_of_slide(f"{tmp_path}/m.mrxs")) == 3
    # As a shell's *.dcm gives them.
    assert named_slides([f"{tmp_path}/a1.dcm", f"{tmp_path}/a2.dcm", f"{tmp_path}/./a1.dcm"]) == [f"{tmp_path}/a1.dcm"]


def test_a_folder_without_slides_is_an_error(tmp_path):
    with pytest.raises(InputError, match="holds no slides"):
        slides_under(str(tmp_path))


def test_slides_that_share_a_name_get_files_of_their_own(tmp_path):
    paths = feature_paths(["in/one/a.svs", "in/two/a.svs", "in/b.svs", "in/c.svs", "in/c.tif"], tmp_path)
    names = ["one/a.h5", "two/a.h5", "b.h5", "c.svs.h5", "c.tif.h5"]
    assert paths == [tmp_path / name for name in names]


def test_shards_cover_each_slide_once():
    assert sorted(slide for index in range(3) for slide in range(10)[shard_of(f"{index}/3")]) == list(range(10))
    for wrong in ("3/3", "1", "-1/3", "0/0"):
        with pytest.raises(InputError, match="--shard"):
            shard_of(wrong)


def test_the_engine_can_name_slides_without_the_slide_libraries():
    code = "import sys, pathcamp.slides.formats, pathcamp.slides.sources, pathcamp.slides.tiling; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"h5py", "openslide", "tifffile", "shapely", "skimage", "torch", "pydicom"} & set(loaded)
