"""Key names that are independent of the keyboard layout."""

import sys
from collections.abc import Container

from qtpy.QtCore import Qt
from qtpy.QtGui import QKeyEvent, QKeySequence

ROW_KEYS = (*"1234567890", *(f"Ctrl+{digit}" for digit in "1234567890"))

_Modifier = Qt.KeyboardModifier
_LAST_LATIN_CHARACTER = 0x24F
_SCAN_CODE_OFFSET = 0 if sys.platform == "win32" else 8  # X11 and Wayland add 8 to the PC's scan codes

# The characters of a US keyboard's rows, by the scan code of each row's first key.
_SCAN_CODE_ROWS = {2: "1234567890-=", 16: "QWERTYUIOP", 30: "ASDFGHJKL", 44: "ZXCVBNM"}
_NAMES_BY_SCAN_CODE = {code: name for first, row in _SCAN_CODE_ROWS.items() for code, name in enumerate(row, first)}
_NAMES_BY_MAC_VIRTUAL_KEY = dict(enumerate("ASDFHGZXCV BQWERYT123465=97-80]OU[IP LJ'K;\\,/NM"))


def abbreviate_key(key: str) -> str:
    return key.replace("Ctrl+", "^")


def get_physical_key(event: QKeyEvent) -> tuple[int, int]:
    """Return an identifier that a press and its release share, even if the modifiers change between them."""
    if sys.platform != "darwin" and event.nativeScanCode():
        return 0, event.nativeScanCode()
    return (1, event.nativeVirtualKey()) if event.nativeVirtualKey() else (2, event.key())


def _get_us_layout_name(event: QKeyEvent) -> str:
    if sys.platform != "darwin" and event.nativeScanCode():
        return _NAMES_BY_SCAN_CODE.get(event.nativeScanCode() - _SCAN_CODE_OFFSET, "")
    return _NAMES_BY_MAC_VIRTUAL_KEY.get(event.nativeVirtualKey(), "")


def get_key_name(event: QKeyEvent, bound_keys: Container[str]) -> str:
    """Return Qt's name for the key, using the US layout's name for digits, and for letters of a non-Latin layout."""
    name, modifiers = QKeySequence(event.key()).toString(), event.modifiers()
    us_layout_name, has_shift = _get_us_layout_name(event), bool(modifiers & _Modifier.ShiftModifier)
    is_dead_key = Qt.Key.Key_Dead_Grave.value <= event.key() <= Qt.Key.Key_Dead_Longsolidusoverlay.value
    is_character = len(name) == 1 or name == "SS" or is_dead_key
    if is_character and not (name.isascii() and name.isalnum() and len(name) == 1):
        is_shifted_sign = has_shift and name in bound_keys  # such as + or ?, which share a digit's key on some layouts
        should_use_us_layout = (
            (us_layout_name.isdigit() and not is_shifted_sign)
            or (us_layout_name.isalpha() and event.key() > _LAST_LATIN_CHARACTER and not is_dead_key)
            or (us_layout_name in ("-", "=") and name not in bound_keys)
        )
        name = us_layout_name if should_use_us_layout else name
    prefixes = {
        "Ctrl+": modifiers & _Modifier.ControlModifier,
        "Alt+": modifiers & _Modifier.AltModifier,
        "Meta+": modifiers & _Modifier.MetaModifier,
        "Shift+": has_shift and (len(name) > 1 or name.isalpha()),  # a digit or sign may need Shift to be typed
    }
    return "".join(prefix for prefix, is_pressed in prefixes.items() if is_pressed) + name
