"""A stub for uv's installer, which the tests of most public tasks download with curl."""

import http.server
import re
import ssl
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from registry import Layer

HOST = "astral.sh"
# The variable by which curl finds the settings in the layer.
VARIABLE = "CURL_HOME=/opt/stub"
# The real uv, from the package registry. It must not download a Python of its own.
SCRIPT = """\
pip install --quiet --root-user-action ignore --target "$HOME/.local" uv=={version}
echo 'export PATH="$HOME/.local/bin:$PATH" UV_PYTHON_DOWNLOADS=never' >"$HOME/.local/bin/env"
"""


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        found = re.fullmatch(r"/uv/([\d.]+)/install\.sh", self.path)
        if not found:
            self.send_error(404)
            return
        script = SCRIPT.format(version=found[1]).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(script)))
        self.end_headers()
        self.wfile.write(script)

    def log_message(self, format: str, *args: object) -> None:
        pass


@contextmanager
def serve(folder: Path) -> Iterator[Layer]:
    """Serves the stub on loopback. In an image with the layer, curl reaches nothing else."""
    key = folder / "stub.key"
    certificate = folder / "stub.pem"
    argv = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "1"]
    argv += ["-subj", f"/CN={HOST}", "-addext", f"subjectAltName=DNS:{HOST}"]
    subprocess.run([*argv, "-keyout", key, "-out", certificate], capture_output=True, check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        settings = f'connect-to = "::127.0.0.1:{server.server_port}"\n'
        settings += 'noproxy = "*"\ncacert = /opt/stub/stub.pem\n'
        yield Layer.of(
            {
                # As in the public bases, apt fetches no translations.
                "etc/apt/apt.conf.d/no-languages": b'Acquire::Languages "none";\n',
                "opt/stub/": b"",
                "opt/stub/.curlrc": settings.encode(),
                "opt/stub/stub.pem": certificate.read_bytes(),
            }
        )
        server.shutdown()
