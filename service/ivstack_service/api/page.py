"""Routes for the page at `/`. Its files are public: it holds no data until it is given a key."""

from pathlib import Path
from typing import Literal

from fastapi import APIRouter
from fastapi.responses import FileResponse

router = APIRouter(include_in_schema=False)
_FOLDER = Path(__file__).parents[1] / "page"
_HEADERS = {
    "Cache-Control": "no-cache",
    # The report, shown in a frame, brings its own styles and pictures.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src data:; frame-ancestors 'none'",
}


@router.get("/")
async def index() -> FileResponse:
    return FileResponse(_FOLDER / "index.html", headers=_HEADERS)


@router.get("/page/{name}")
async def asset(name: Literal["api.js", "design.js", "main.js", "style.css"]) -> FileResponse:
    return FileResponse(_FOLDER / name, headers=_HEADERS)
