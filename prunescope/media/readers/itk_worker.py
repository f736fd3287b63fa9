"""Reads files with SimpleITK for `ItkProcess`, in a process of its own.

It runs as a script, so that it imports nothing else of the project and starts quickly.
"""

import json
import os
import sys
from typing import Any, BinaryIO

import numpy as np
import SimpleITK


def serve(replies: BinaryIO) -> None:
    """Answer each request for a file with its header, and then on demand with its planes."""

    def reply(**fields: Any) -> None:
        replies.write(json.dumps(fields).encode() + b"\n")
        replies.flush()

    while request := sys.stdin.readline():
        path, image_io = json.loads(request)
        reader = SimpleITK.ImageFileReader()
        reader.SetFileName(path)
        reader.SetImageIO(image_io)
        reader.ReadImageInformation()
        size, components = reader.GetSize(), reader.GetNumberOfComponents()
        reply(
            size=size,
            components=components,
            spacing=reader.GetSpacing(),
            origin=reader.GetOrigin(),
            direction=reader.GetDirection(),
        )
        if not sys.stdin.readline():
            return
        image = reader.Execute()
        values = SimpleITK.GetArrayViewFromImage(image)
        reply(dtype=values.dtype.str)
        for plane in values.reshape(-1, size[1], size[0], components):
            replies.write(np.ascontiguousarray(plane).data)
        replies.flush()


if __name__ == "__main__":
    # ITK's libraries print their complaints, which must not land among the replies.
    with os.fdopen(os.dup(1), "wb") as own_output:
        os.dup2(2, 1)
        serve(own_output)
