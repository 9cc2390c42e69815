"""Prints what Qt finds as JSON. It gets a process of its own, which a bad driver may crash."""

import json
from typing import Any

from napari_spi.system import prefer_system_icu

_RENDERER = 0x1F01


def screen_text(screen: Any) -> str:
    size = screen.size() * screen.devicePixelRatio()
    return f"{screen.name()}, {size.width()}×{size.height()}, {screen.refreshRate():.0f} Hz"


def probe() -> dict[str, Any]:
    prefer_system_icu()
    import qtpy
    from qtpy.QtGui import QGuiApplication, QOffscreenSurface, QOpenGLContext

    application = QGuiApplication([])
    screens = [*map(screen_text, application.screens())]
    found = {"qt": f"{qtpy.API_NAME} with Qt {qtpy.QT_VERSION}", "screens": screens}
    surface, context = QOffscreenSurface(), QOpenGLContext()
    surface.create()
    if context.create() and context.makeCurrent(surface):
        from vispy.gloo import gl

        found |= {"opengl": context.format().version(), "renderer": gl.glGetParameter(_RENDERER)}
    return found


if __name__ == "__main__":
    print(json.dumps(probe()))
