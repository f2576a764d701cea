"""The `.edge` model file: a ZIP archive of JSON and raw tensors. `docs/models.md` specifies it."""

from __future__ import annotations

import io
import json
import zipfile
from collections.abc import Mapping
from dataclasses import asdict
from dataclasses import fields as fields_of
from typing import Any, get_args

from edge.errors import require, unknown_name
from edge.modelfile.fields import parse, typed
from edge.modelfile.layers import (
    Description,
    Layer,
    Network,
    Quantisation,
    Settings,
    Tensor,
)
from edge.modelfile.limits import MAX_LAYERS, MAX_MODEL_BYTES

FORMAT_VERSION = 2
METADATA_KEY = "edge-audio"  # where ONNX and TFLite files keep their settings
CLIP_TASK = "clip tags"  # the task of a CRNN's ONNX file
_KINDS = {layer.kind: layer for layer in get_args(Layer)}
_NOTICE = "notice.txt"
_MAX_MEMBERS = 10 * MAX_LAYERS


def settings_to_json(settings: Settings) -> str:
    return json.dumps({"format_version": FORMAT_VERSION, **asdict(settings)}, indent=1)


def read_metadata(text: str | bytes | None) -> dict[str, Any]:
    """The fields of `settings.json`, as the newest format has them, without its version."""
    require(text is not None, "it has no edge-audio settings; write it with edge-export")
    fields: dict[str, Any] = parse(text or "")
    version = typed(int, fields.pop("format_version"), "format_version")
    require(
        version <= FORMAT_VERSION,
        f"model format {version} is newer than this release reads ({FORMAT_VERSION}); "
        "upgrade edge-audio",
    )
    return fields | {"task": "genre"} if version == 1 else fields


def settings_from_json(text: str | bytes | None) -> Settings:
    fields = read_metadata(text)
    require(
        fields["task"] != CLIP_TASK, "it tags ten seconds at a time, so only `edge tag` runs it"
    )
    known = {field.name: fields[field.name] for field in fields_of(Settings)}
    settings: Settings = typed(Settings, known, "settings")
    return settings


def encode(description: Description, graphs: Mapping[str, bytes]) -> bytes:
    """`graphs` holds the int8 network in each other engine's own format."""
    members = {"settings.json": settings_to_json(description.settings).encode()}

    def entry(layer: Layer, name: str) -> dict[str, Any]:
        fields = asdict(layer)
        tensors = {key: value for key, value in fields.items() if isinstance(value, bytes)}
        members.update({f"{name}/{key}": value for key, value in tensors.items() if value})
        return {"kind": layer.kind} | {key: fields[key] for key in fields if key not in tensors}

    network = description.network
    outline = {
        "input": asdict(network.input.quantisation),
        "context": network.context,
        "encoder": [entry(layer, f"encoder/{at}") for at, layer in enumerate(network.encoder)],
        "head": [entry(layer, f"head/{at}") for at, layer in enumerate(network.head)],
    }
    members["network.json"] = json.dumps(outline, indent=1).encode()
    members.update({f"graph.{engine}": graph for engine, graph in graphs.items()})
    if description.notice:
        members[_NOTICE] = description.notice.encode()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in members.items():
            archive.writestr(
                zipfile.ZipInfo(name), data
            )  # undated, so equal models are equal files
    return buffer.getvalue()


def _members(data: bytes) -> dict[str, bytes]:
    # Counted by their signatures, since opening an archive reads its whole directory.
    few = data.count(b"PK\x01\x02") <= _MAX_MEMBERS
    require(few, f"it may have {_MAX_MEMBERS:,} members at most")
    members = {}
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        listed = archive.infolist()
        unpacked = sum(member.file_size for member in listed)
        require(unpacked <= MAX_MODEL_BYTES, f"it unpacks to over {MAX_MODEL_BYTES >> 20} MiB")
        require(sum(m.compress_size for m in listed) <= len(data), "its members overlap")
        for member in listed:
            # Only these two can be unpacked to a limit, whatever size the member states.
            plain = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
            require(plain, "its members must be stored or deflated")
            require(member.filename not in members, "two of its members have the same name")
            with archive.open(member) as file:
                members[member.filename] = file.read(member.file_size + 1)
    return members


def _layers(entries: list[Any], part: str, members: Mapping[str, bytes]) -> tuple[Layer, ...]:
    require(len(entries) <= MAX_LAYERS, f"a model may have {MAX_LAYERS} layers at most")
    layers = []
    for at, entry in enumerate(entries):
        if (name := entry.pop("kind")) not in _KINDS:
            raise unknown_name("kind of layer", name, _KINDS)
        for field in fields_of(_KINDS[name]):
            if isinstance(field.default, bytes):
                entry.setdefault(field.name, members.get(f"{part}/{at}/{field.name}", b""))
            require(field.name in entry, f"a layer has no {field.name}")
        layers.append(typed(_KINDS[name], entry, "a layer"))
    return tuple(layers)


def decode(data: bytes) -> tuple[Description, dict[str, bytes]]:
    """The description, which is checked whole as it is made, and each engine's graph."""
    members = _members(data)
    settings, outline = settings_from_json(members["settings.json"]), parse(members["network.json"])
    encoder, head = (_layers(outline[part], part, members) for part in ("encoder", "head"))
    source = Tensor(settings.front_end.shape, typed(Quantisation, outline["input"], "input"))
    network = Network(source, encoder, head, typed(int, outline["context"], "context"))
    graphs = {n.removeprefix("graph."): members[n] for n in members if n.startswith("graph.")}
    return Description(settings, network, members.get(_NOTICE, b"").decode()), graphs
