"""Loaded by schemathesis. It points most requests at things that exist, so that they get past the look-up."""

import json
import os
import zlib

import schemathesis

KNOWN = json.loads(os.environ["STEPWELL_KNOWN"])


@schemathesis.hook
def before_call(context, case, kwargs):
    choice = zlib.crc32(repr((case.path_parameters, case.query, case.headers, case.body)).encode())
    if choice % 8 == 0:
        return
    if case.headers:
        case.headers.pop("Stepwell-Namespace", None)
    for fields in [case.path_parameters, case.body]:
        for name in KNOWN.keys() & fields.keys() if isinstance(fields, dict) else ():
            fields[name] = KNOWN[name][choice // 8 % len(KNOWN[name])]


schemathesis.serializer.alias("application/wasm", "application/octet-stream")
