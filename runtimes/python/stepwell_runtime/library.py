"""The standard library. A step has no files to import from, so it has only what the snapshot holds."""

import encodings
import importlib
import pkgutil
import sys
from contextlib import suppress

_MODULES = """
    __future__ _colorize _strptime abc argparse array ast asyncio atexit base64 binascii bisect calendar cmath
    codecs collections collections.abc colorsys concurrent.futures configparser contextlib contextvars copy
    csv dataclasses datetime decimal difflib email.contentmanager email.generator email.header
    email.headerregistry email.iterators email.message email.mime.application email.mime.base
    email.mime.image email.mime.multipart email.mime.text email.parser email.policy email.utils enum errno
    filecmp fileinput fnmatch fractions functools getopt gettext glob graphlib gzip hashlib heapq hmac html
    html.entities html.parser http.client http.cookiejar http.cookies importlib.metadata importlib.util
    inspect io ipaddress itertools json keyword locale logging logging.config logging.handlers math mimetypes
    numbers operator os pathlib pickle platform plistlib pprint queue quopri random re reprlib sched secrets
    shlex shutil socket stat statistics string string.templatelib struct subprocess tarfile tempfile textwrap
    threading time timeit tokenize tomllib traceback types typing unicodedata unittest urllib.error
    urllib.parse urllib.request urllib.robotparser uuid warnings wave weakref xml.dom.expatbuilder
    xml.dom.minidom xml.etree.ElementTree xml.sax xml.sax.expatreader xml.sax.saxutils zipfile zlib zoneinfo
"""


class _Closed:
    """The last finder: it says why a module is missing."""

    @staticmethod
    def find_spec(name: str, *_context: object) -> None:
        if name.partition(".")[0] in sys.stdlib_module_names:
            reason = "this part of the standard library is not available in a step"
        else:
            reason = (
                "a script has only the standard library, `requests` and `stepwell`; "
                "a project also has what it imports at the top of a file"
            )
        raise ModuleNotFoundError(f"No module named {name!r}: {reason}", name=name)


def load() -> None:
    for name in _MODULES.split():
        importlib.import_module(name)
    for codec in pkgutil.iter_modules(encodings.__path__):
        # Some codecs exist only on Windows, or need a compressor that this build lacks.
        with suppress(ImportError):
            importlib.import_module(f"encodings.{codec.name}")


def close() -> None:
    # The build's folders do not exist in a step, and a granted directory must not be taken for one of them.
    sys.path.clear()
    sys.meta_path.append(_Closed)
