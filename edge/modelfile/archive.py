"""The `.edge` model file: a ZIP archive of JSON and raw tensors. `docs/models.md` specifies it."""

from __future__ import annotations

import io
import json
import zipfile
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, get_args

from edge.errors import require
from edge.modelfile.layers import (
    Description,
    FrontEnd,
    Layer,
    Network,
    Quantisation,
    Settings,
    Tensor,
)

FORMAT_VERSION = 2
METADATA_KEY = "edge-audio"  # where ONNX and TFLite files keep their settings
CLIP_TASK = "clip tags"  # the task of a CRNN's ONNX file
MAX_MODEL_BYTES = 64 << 20
_KINDS = {layer.kind: layer for layer in get_args(Layer)}
_NOTICE = "notice.txt"


def settings_to_json(settings: Settings) -> str:
    return json.dumps({"format_version": FORMAT_VERSION, **asdict(settings)}, indent=1)


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(v) if isinstance(v, list) else v for key, v in fields.items()}


def read_metadata(text: str | bytes) -> dict[str, Any]:
    fields: dict[str, Any] = json.loads(text, object_hook=_with_tuples)
    version = fields["format_version"]
    require(
        version <= FORMAT_VERSION,
        f"model format {version} is newer than this release reads ({FORMAT_VERSION}); "
        "upgrade edge-audio",
    )
    return fields | {"task": "genre"} if version == 1 else fields


def settings_from_json(text: str | bytes) -> Settings:
    fields = read_metadata(text)
    require(
        fields["task"] != CLIP_TASK, "it tags ten seconds at a time, so only `edge tag` runs it"
    )
    front_end = FrontEnd(**fields["front_end"])
    return Settings(front_end, fields["labels"], fields["thresholds"], fields["task"])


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


def decode(data: bytes) -> tuple[Description, dict[str, bytes]]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        require(unpacked <= MAX_MODEL_BYTES, f"it unpacks to over {MAX_MODEL_BYTES >> 20} MiB")
        members = {name: archive.read(name) for name in archive.namelist()}

    def under(prefix: str) -> dict[str, bytes]:
        return {n.removeprefix(prefix): members[n] for n in members if n.startswith(prefix)}

    def layer(fields: dict[str, Any], name: str) -> Layer:
        kind = _KINDS[fields.pop("kind")]
        if "sums" in fields:
            fields["sums"] = Quantisation(**fields["sums"])
        made: Layer = kind(**fields, **under(f"{name}/"))
        return made

    settings = settings_from_json(members["settings.json"])
    outline = json.loads(members["network.json"], object_hook=_with_tuples)
    encoder, head = (
        tuple(layer(fields, f"{part}/{at}") for at, fields in enumerate(outline[part]))
        for part in ("encoder", "head")
    )
    source = Tensor(settings.front_end.shape, Quantisation(**outline["input"]))
    network = Network(source, encoder, head, outline["context"])
    return Description(settings, network, members.get(_NOTICE, b"").decode()), under("graph.")
