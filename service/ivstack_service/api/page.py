"""Routes for the page at `/`. Its files are public: it holds no data until it is given a key."""

from pathlib import Path

from fastapi import APIRouter, HTTPException
from fastapi.responses import FileResponse

router = APIRouter(include_in_schema=False)
_FOLDER = Path(__file__).parents[1] / "page"
_ASSETS = {
    p.relative_to(_FOLDER).as_posix() for p in _FOLDER.rglob("*") if p.suffix in (".js", ".css")
}
_HEADERS = {
    "Cache-Control": "no-cache",
    # The report, shown in a frame, brings its own styles and pictures.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src data:; frame-ancestors 'none'",
}


@router.get("/")
async def index() -> FileResponse:
    return FileResponse(_FOLDER / "index.html", headers=_HEADERS)


@router.get("/page/{name:path}")
async def asset(name: str) -> FileResponse:
    if name not in _ASSETS:
        raise HTTPException(404)
    return FileResponse(_FOLDER / name, headers=_HEADERS)
