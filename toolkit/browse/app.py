"""The pages of the browser."""

from __future__ import annotations

import concurrent.futures
import functools
import io
import itertools
import json
import re
from dataclasses import replace
from typing import Any

import flask
import jinja2
from flask import request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException
from werkzeug.utils import secure_filename

from ..records.errors import Error
from ..report.render import audio_preview, page
from ..report.render.cards import CardLayout
from ..report.render.figures import Detail
from ..report.stats.fields import Field, Kind, fields_of
from ..sql.database import QueryError, sql_name
from ..to_json import example_as_json
from . import conditions, downloads
from .full_example import FullExample
from .links import ChartLinks, Choice
from .scans import Scan, State
from .server import guard
from .session import Decoded, Session

PAGE_SIZE = 24
_CANVASES_ON_A_CARD = 2
_MOST_SORT_KEYS = 100
_THUMBNAIL = Detail(side=480)
# A scan that ends within this time needs no progress bar.
_SECONDS_WAITED = 0.3
_SIDEBAR = replace(page.FILE, charts=300, bars=6_000)

pages = flask.Blueprint("pages", __name__)


def create_app(session: Session) -> flask.Flask:
    """The web app of one dataset."""
    app = flask.Flask(__name__)
    app.config["SESSION"] = session
    shared = page.environment()
    assert shared.loader is not None
    app.jinja_env = shared.overlay(  # type: ignore[assignment]
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(__package__), shared.loader])
    )
    guard(app)
    app.register_blueprint(pages)
    return app


def _session() -> Session:
    session: Session = flask.current_app.config["SESSION"]
    return session


@pages.app_context_processor
def _on_every_page() -> dict[str, Any]:
    session = _session()
    # Flask gives templates a `session` of its own.
    return {"browsed": session, "title": page.title_of(session.dataset), "sql_name": sql_name}


def _choice() -> Choice:
    splits = _session().splits
    split = request.args.get("split") or next(iter(splits))
    if split not in splits:
        flask.abort(404, f"There is no split {split!r}. The splits are {', '.join(splits)}.")
    return Choice(split, *(request.args.get(name, "").strip() for name in ("where", "sort")))


def _number(name: str, default: int | None = None) -> int:
    text = request.args.get(name, "").strip()
    if not text and default is not None:
        return default
    if not re.fullmatch(r"[0-9][0-9,_]{0,17}", text):
        flask.abort(400, f"Expected a whole number from 0 for {name}, found {text[:40]!r}.")
    return int(re.sub("[,_]", "", text))


@pages.app_errorhandler(HTTPException)
@pages.app_errorhandler(Error)
@pages.app_errorhandler(OSError)
def _failure(error: Exception) -> ResponseReturnValue:
    status = 400 if isinstance(error, QueryError) else 500
    message = str(error)
    if isinstance(error, HTTPException):
        status, message = error.code or status, str(error.description)
    return flask.render_template("failure.html", message=message), status


@pages.get("/")
def grid() -> ResponseReturnValue:
    """A page of the chosen examples."""
    session, choice, start = _session(), _choice(), _number("start", 0)
    fields = fields_of(session.features)
    keys = itertools.islice(conditions.sort_keys(fields), _MOST_SORT_KEYS)
    shown = {"choice": choice, "start": start, "fields": fields}
    shown |= {"suggestion": conditions.suggested(fields), "keys": list(keys)}
    try:
        scan = session.scan(choice)
    except QueryError as error:
        shown |= {"error": str(error), "wrong": session.wrong_part(choice)}
        return flask.render_template("grid.html", scan=None, **shown), 400
    scan.wait(_SECONDS_WAITED)
    # The state comes first, so that a page never calls a part of the examples all of them.
    status = _status(scan)
    fields, examples = session.read(choice.split, scan.indices(start, start + PAGE_SIZE))
    layout = CardLayout(fields, _THUMBNAIL, _CANVASES_ON_A_CARD, scan.paths)
    colour = list(session.splits).index(choice.split) % 8
    cards = {
        stored.index: layout.card(
            colour, "", row, functools.partial(_sound_url, choice, stored.index)
        )
        for stored, row in examples
        if row is not None
    }
    return flask.render_template(
        "grid.html",
        scan=status,
        error=scan.error,
        wrong="where" if choice.where else "sort",
        size=PAGE_SIZE,
        examples=examples,
        cards=cards,
        gallery=layout.gallery(list(cards.values())),
        damaged=conditions.of_damage(fields),
        **shown,
    )


def _status(scan: Scan) -> dict[str, Any]:
    names = ("state", "count", "read", "progress", "left_out")
    return {name: getattr(scan, name) for name in names}


def _sound_url(choice: Choice, index: int, field: Field, number: int) -> str:
    return Choice(choice.split).url("/sound", index=index, feature=field.path, item=number)


@pages.get("/progress")
def progress() -> ResponseReturnValue:
    """How far the scan of the chosen examples is."""
    return _status(_session().scan(_choice()))


@pages.post("/<any(cancel, restart):action>")
def control(action: str) -> ResponseReturnValue:
    """Stops that scan, or runs it again."""
    session, choice = _session(), _choice()
    if action == "cancel":
        session.scan(choice).cancel()
    else:
        session.scans.forget(choice)
    return flask.redirect(choice.url(), 303)


@pages.get("/summary")
def summary() -> ResponseReturnValue:
    """The findings, and the charts of one split."""
    choice = _choice()
    try:
        # A request that waited for long would keep a thread from the others.
        report = _session().report(choice.split).result(timeout=2)
    except concurrent.futures.TimeoutError:
        return "", 202
    survey, findings = report._survey, []
    for finding in report.findings[: _SIDEBAR.findings]:
        where = conditions.of_finding(finding, survey.fields)
        split = choice.split if choice.split in finding._splits else [*finding._splits, None][0]
        findings.append((finding, where and choice.url(split=split or choice.split, where=where)))
    (own,) = (split for split in survey.splits if split.name == choice.split)
    sections = page.sections_of(replace(survey, splits=[own]), [], _SIDEBAR) if own.read else []
    sections.sort(key=lambda section: section.field.kind is not Kind.LABEL)
    return flask.render_template(
        "summary.html",
        colour=list(_session().splits).index(choice.split) % 8,
        choice=choice,
        split=own,
        findings=findings,
        fields=survey.fields,
        sections=[(section, ChartLinks(choice, section.field)) for section in sections],
    )


@pages.get("/report")
def report() -> ResponseReturnValue:
    """The page that `recordloom show` writes."""
    return _session().report(_choice().split).result().html


@pages.get("/example")
def example() -> ResponseReturnValue:
    """One example in full."""
    session, choice, index = _session(), _choice(), _number("index")
    position = index
    if choice.where or choice.sort:
        position, scan = _number("at", 0), session.scan(choice)
        scan.wait(_SECONDS_WAITED)
        # After a restart, a bookmark may come before its list has been found again.
        if list(scan.indices(position, position + 1)) != [index]:
            choice, position = Choice(choice.split), index
    decoded, full = _example()
    scan = session.scan(choice)

    def neighbour(at: int) -> str | None:
        found = scan.indices(at, at + 1) if at >= 0 else ()
        is_listed = choice.where or choice.sort
        return (
            choice.url("/example", index=found[0], at=at if is_listed else None) if found else None
        )

    return flask.render_template(
        "example.html",
        choice=choice,
        stored=decoded.stored,
        full=full,
        own=functools.partial(Choice(choice.split).url, index=index),
        sounds=full.sounds(functools.partial(_sound_url, choice, index)) if full else [],
        files=[f for f in full.fields if downloads.is_offered(f, full.values)] if full else [],
        step=_number("step", 0),
        position=position,
        count=scan.count,
        previous=neighbour(position - 1),
        next=neighbour(position + 1),
        back=choice.url(start=position - position % PAGE_SIZE or None),
    )


def _example() -> tuple[Decoded, FullExample | None]:
    session, split, index = _session(), _choice().split, _number("index")
    while index >= session.splits[split].count:
        if (scan := session.scan(Choice(split))).state is not State.RUNNING:
            if index < scan.count:
                break
            found = "has" if scan.state is State.DONE else "was counted up to"
            flask.abort(404, f"There is no example {index:,}: {split} {found} {scan.count:,}.")
        scan.wait(_SECONDS_WAITED)
    return _read_in_full(session, split, index)


# Each step of a slider asks for the same example.
@functools.lru_cache(maxsize=2)
def _read_in_full(session: Session, split: str, index: int) -> tuple[Decoded, FullExample | None]:
    fields, (decoded,) = session.read(split, [index])
    return decoded, None if decoded.row is None else FullExample(fields, decoded.row)


def _readable() -> FullExample:
    decoded, full = _example()
    return full or flask.abort(404, f"This record cannot be read: {decoded.stored.fault}")


def _feature(full: FullExample) -> Field:
    path = request.args.get("feature", "")
    found = (field for field in full.fields if field.path == path)
    return next(found, None) or flask.abort(404, f"There is no feature {path!r}.")


def _item(items: Any, name: str) -> Any:
    number = _number(name, 0)
    return items[number] if number < len(items) else flask.abort(404, f"There is no such {name}.")


@pages.get("/step")
def step() -> ResponseReturnValue:
    """The pictures and values of an episode or a video at one step."""
    full = _readable()
    timeline = _item(full.timelines, "timeline")
    at = _item(range(timeline.length), "step")
    return flask.render_template("step.html", full=full, timeline=timeline, at=at)


@pages.get("/sound")
def sound() -> ResponseReturnValue:
    """A whole clip, to play."""
    full = _readable()
    if (field := _feature(full)).kind is not Kind.AUDIO:
        flask.abort(404, f"{field.path!r} holds no sound.")
    _, clip = _item(full.values[field], "item")
    wav = audio_preview.playable(clip, getattr(field.feature, "sample_rate", None))
    return flask.send_file(io.BytesIO(wav), "audio/wav")


@pages.get("/download/<any(feature, json, record):what>")
def download(what: str) -> ResponseReturnValue:
    """A feature's media, the whole example as JSON, or the record's bytes."""
    session, stored = _session(), _example()[0].stored
    name = f"{_choice().split}-{stored.index}"
    if stored.record is None:
        flask.abort(404, f"This record cannot be read: {stored.fault}")
    if what == "record":
        suffix, content = "pb", stored.record[0]
    elif what == "json":
        (values,) = session.view.examples(stored.record)
        as_json = example_as_json(values, session.view.features, full=True)
        suffix, content = "json", json.dumps(as_json, ensure_ascii=False).encode()
    else:
        field = _feature(full := _readable())
        if not downloads.is_offered(field, full.values):
            flask.abort(404, f"{field.path!r} holds no file here.")
        name += f"-{field.path}"
        suffix, content = downloads.file_of(field, full.values)
    # Whatever the bytes are, a browser only saves them.
    return flask.send_file(
        io.BytesIO(content), "application/octet-stream", True, secure_filename(f"{name}.{suffix}")
    )
