"""The command that finds the objects in videos and follows them."""

from typing import Annotated

from cyclopts import Parameter

from hcrl.core.errors import InputError
from hcrl.tracker import FIELD_OF_VIEW

_PLANE = "give positions on the floor: 'auto', or four points as 'COLUMN,ROW=X,Y ...'"
_VIEW = "the camera's, in degrees from left to right, for --plane auto"


def track(
    videos: Annotated[list[str], Parameter(help="files or folders; each video is an episode")],
    /,
    *,
    out: Annotated[str, Parameter(help="the table of tracks, such as tracks.csv")],
    preview: Annotated[str | None, Parameter(help="an .mp4 file, with the tracks drawn on")] = None,
    plane: Annotated[str | None, Parameter(help=_PLANE, allow_leading_hyphen=True)] = None,
    field_of_view: Annotated[float, Parameter(help=_VIEW)] = FIELD_OF_VIEW,
) -> None:
    """Find the objects in videos, moving or still, and follow them."""
    from hcrl.tracker.tracking import track_table

    if not out:
        raise InputError("--out is empty. Name a file, such as tracks.csv.")
    track_table(videos, out, preview=preview, plane=plane, field_of_view=field_of_view)
    print(f"Saved in {out}")


COMMANDS = (track,)
