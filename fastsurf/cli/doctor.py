"""Report versions, devices and the state of each backend."""

import platform
from argparse import ArgumentParser, Namespace
from importlib.metadata import PackageNotFoundError, version

PACKAGES = ("fastsurf", "torch", "triton", "tinycudann", "nerfacc", "numpy")


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("--device", default="auto", help="check the backends on this device alone")


def run(arguments: Namespace) -> None:
    from fastsurf.ops import BACKENDS, choose
    from fastsurf.ops.devices import described, devices

    fastest = choose("auto", arguments.device)
    print(f"Versions\n  {'Python':12}{platform.python_version()} on {platform.system()} {platform.machine()}")
    for package in PACKAGES:
        print(f"  {package:12}{_version(package)}")
    print("Devices")
    for device in devices():
        print(f"  {device!s:12}{described(device)}")
    print("Backends", flush=True)
    for name in BACKENDS:
        print(f"  {name:12}{_state(name, arguments.device)}", flush=True)
    print(f"--backend auto takes {fastest.name} on {fastest.device}.")


def _version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return "not installed"


def _state(name: str, device: str) -> str:
    from fastsurf.errors import FastsurfError
    from fastsurf.ops import using_backend

    try:
        with using_backend(name, device) as backend:
            return f"Works: {backend.describe()}"
    except FastsurfError as error:
        return str(error)
