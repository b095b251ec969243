"""Tests of `SerialPort` on pyserial's real backends, which the emulators replace."""

import errno
import os
import socket
import sys
import time
from contextlib import closing

import pytest

from solopix.common.errors import DeviceError
from solopix.drivers.serial.port import SerialPort, require_single_port

serial = pytest.importorskip("serial")


def read_until(port, terminator):
    data = b""
    deadline = time.monotonic() + 5
    while not data.endswith(terminator) and time.monotonic() < deadline:
        data += port.read()
    return data


def test_socket_transfers_both_ways_and_closes_on_disconnect():
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = SerialPort(f"socket://127.0.0.1:{server.getsockname()[1]}", 9600)
        port.open()
        with server.accept()[0] as device:
            assert port.read() == b""
            port.write(b"0gs")
            assert device.recv(3, socket.MSG_WAITALL) == b"0gs"
            device.sendall(b"0GS00\r\n")
            assert read_until(port, b"\n") == b"0GS00\r\n"
    with pytest.raises(DeviceError, match="was unplugged"):
        read_until(port, b"\n")
    assert not port.is_open


@pytest.mark.skipif(sys.platform != "linux", reason="needs a Linux pseudo-terminal")
def test_terminal_is_exclusive_and_disconnect_is_reported():
    device, terminal = os.openpty()
    name = os.ttyname(terminal)
    os.close(terminal)
    with closing(SerialPort(name, 115_200)) as port:
        port.open()
        with pytest.raises(DeviceError, match="in use by another program"):
            SerialPort(name, 115_200).open()
        os.write(device, b"1,2\r\n")
        assert read_until(port, b"\n") == b"1,2\r\n"
        os.close(device)
        with pytest.raises(DeviceError, match="was unplugged"):
            read_until(port, b"\n")


def test_missing_port_is_reported(tmp_path):
    with pytest.raises(DeviceError, match="There is no serial port"):
        SerialPort(str(tmp_path / "absent"), 9600).open()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["could not open port 'COM4': PermissionError(13, 'Zugriff verweigert', None, 5)"], "in use"),
        (["could not open port 'COM4': FileNotFoundError(2, 'Nicht gefunden', None, 2)"], "no serial port"),
        ([errno.EACCES, "could not open port COM4: [Errno 13] Permission denied"], "dialout"),
    ],
)
def test_platform_open_errors_give_remedy(monkeypatch, arguments, message):
    def raise_open_error(*_, **__):
        raise serial.SerialException(*arguments)

    monkeypatch.setattr(serial, "serial_for_url", raise_open_error)
    with pytest.raises(DeviceError, match=message):
        SerialPort("COM4", 9600).open()


def test_missing_package_gives_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "serial", None)
    with pytest.raises(DeviceError, match="pip install pyserial"):
        SerialPort("COM4", 9600).open()


def test_multiple_ports_require_explicit_port():
    with pytest.raises(DeviceError, match="one of: COM4, COM5"):
        require_single_port(["COM4", "COM5"], "an ELL14")
