"""`embed`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from pathcamp_cli.output import AsJson, remark, say, say_json
from pathcamp_cli.progress import ShowProgress

Slides = Annotated[list[str], typer.Argument(metavar="SLIDE...", help="Slides or folders of them, local or s3://.")]
Out = Annotated[str, typer.Option(metavar="DIR", help="The folder for feature files and thumbnails.")]
BackboneName = Annotated[str, typer.Option(metavar="NAME", help="A preset, or a task file whose backbone to use.")]
SlideMpp = Annotated[float | None, typer.Option(metavar="N", help="Microns per pixel of slides that state none.")]
TileMpp = Annotated[float | None, typer.Option(metavar="N", help="Microns per pixel to cut tiles at.  [default: 0.5]")]
Regions = Annotated[
    Path | None, typer.Option(metavar="PATH", help="Outlines to tile: a GeoJSON file, or a folder of NAME.geojson.")
]
NoCrop = Annotated[bool, typer.Option("--no-crop", help="The outlines are from a QuPath project made with --no-crop.")]
Local = Annotated[bool, typer.Option("--local", help="Embed in this process, without Ray.")]
Shard = Annotated[str, typer.Option(metavar="I/N", help="Take every Nth slide from the Ith, counting from 0.")]


def embed(
    slides: Slides,
    out: Out,
    backbone: BackboneName = "phikon-plip",
    mpp: SlideMpp = None,
    tile_mpp: TileMpp = None,
    regions: Regions = None,
    no_crop: NoCrop = False,
    local: Local = False,
    shard: Shard = "0/1",
    as_json: AsJson = False,
) -> None:
    """Turn slides into feature files. Run it again to carry on where it stopped."""
    from pathcamp.slides import cohort
    from pathcamp.slides.sources import SlideSource
    from pathcamp_jobs import embedding

    show, share, choice = ShowProgress(), cohort.shard_of(shard), cohort.backbone_named(backbone)
    cohort.check_pixel_sizes({"--mpp": mpp, "--tile-mpp": tile_mpp})
    found = cohort.named_slides(slides, show)
    outlines = cohort.regions_for(found, regions)
    sources = [SlideSource(slide, mpp, outline, no_crop) for slide, outline in zip(found, outlines, strict=True)]
    work = list(zip(sources, cohort.feature_paths(found, cohort.output_folder(out)), strict=True))[share]

    from pathcamp.backbones.pinning import pin
    from pathcamp.slides.tiling import Tiling

    pinned, failed = pin(choice), 0
    tiling = Tiling(pixels=pinned.image_size, mpp=tile_mpp) if tile_mpp else Tiling(pixels=pinned.image_size)
    with closing(embedding.embed(work, pinned, tiling, local=local, progress=show)) as results:
        for result in results:
            failed += result.status == "error"
            if as_json:
                say_json(result.model_dump())
            elif result.status == "error":
                say(f"error  {result.detail}")
            else:
                say(
                    f"{'kept ' if result.reused else 'done '}  {result.input}: {result.tiles} tiles, "
                    f"{result.tissue_mm2:.2f} mm² of tissue, {result.out_of_focus:.0%} out of focus, "
                    f"{result.unreadable_tiles} unreadable"
                )
    remark(f"{len(work) - failed} of {len(work)} slides have features in {out}.")
    if failed:
        raise typer.Exit(1)
