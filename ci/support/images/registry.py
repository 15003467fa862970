"""Debian's docker-registry on loopback, with basic auth, and the images that are pushed to it."""

import base64
import gzip
import hashlib
import io
import json
import os
import platform
import re
import subprocess
import tarfile
import time
import urllib.request
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

INSTALLED = Path(os.environ["TOOLS"], "images")
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
USER = "ci"
PASSWORD = "dummy-password"
ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
OCI = "application/vnd.oci.image"


def digest(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


@dataclass
class Layer:
    gzipped: bytes

    @cached_property
    def diff_id(self) -> str:
        return digest(gzip.decompress(self.gzipped))

    @staticmethod
    def stand_in() -> "Layer":
        return Layer((INSTALLED / "stand-in.tar.gz").read_bytes())

    @staticmethod
    def of(files: Mapping[str, bytes], links: Mapping[str, str] | None = None) -> "Layer":
        """Root owns all, and every file is executable. A name that ends in `/` is a folder."""
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w") as tar:
            for name, content in files.items():
                entry = tarfile.TarInfo(name)
                entry.type = tarfile.DIRTYPE if name.endswith("/") else tarfile.REGTYPE
                entry.mode = 0o1777 if name == "tmp/" else 0o755
                entry.size = len(content)
                tar.addfile(entry, io.BytesIO(content))
            for name, target in (links or {}).items():
                entry = tarfile.TarInfo(name)
                entry.type = tarfile.SYMTYPE
                entry.linkname = target
                tar.addfile(entry)
        return Layer(gzip.compress(archive.getvalue(), mtime=0))


@dataclass
class Registry:
    """A running registry. `host` is its address and port."""

    host: str

    def login(self, home: Path, password: str = PASSWORD) -> None:
        """Writes the file that `docker login` would."""
        config = {"auths": {self.host: {"auth": basic_auth(password)}}}
        (home / ".docker").mkdir(exist_ok=True)
        (home / ".docker/config.json").write_text(json.dumps(config))

    def mirror_flags(self) -> list[str]:
        """With these, nano asks this registry for the images of the public ones."""
        return [f"--registry-mirror={name}={self.host}" for name in ["docker.io", "ghcr.io"]]

    def push(
        self, name: str, layers: Sequence[Layer], env: Sequence[str] = (), workdir: str = ""
    ) -> str:
        """Pushes `REPOSITORY:TAG`, and returns the digest that the registry gives its manifest."""
        repository, tag = name.split(":")
        base = f"http://{self.host}/v2/{repository}"

        def upload(kind: str, blob: bytes) -> dict[str, object]:
            location = send("POST", f"{base}/blobs/uploads/")["Location"]
            send("PUT", f"{location}&digest={digest(blob)}", blob)
            return {"mediaType": f"{OCI}.{kind}", "digest": digest(blob), "size": len(blob)}

        config = {
            "os": "linux",
            "architecture": ARCHITECTURE,
            "config": {"Env": [f"PATH={PATH}", *env], "WorkingDir": workdir},
            "rootfs": {"type": "layers", "diff_ids": [layer.diff_id for layer in layers]},
        }
        kind = f"{OCI}.manifest.v1+json"
        manifest = {
            "schemaVersion": 2,
            "mediaType": kind,
            "config": upload("config.v1+json", json.dumps(config).encode()),
            "layers": [upload("layer.v1.tar+gzip", layer.gzipped) for layer in layers],
        }
        reply = send("PUT", f"{base}/manifests/{tag}", json.dumps(manifest).encode(), kind)
        return reply["Docker-Content-Digest"]


def basic_auth(password: str) -> str:
    return base64.b64encode(f"{USER}:{password}".encode()).decode()


def send(
    method: str, url: str, body: bytes = b"", kind: str = "application/octet-stream"
) -> dict[str, str]:
    """Returns the headers of the reply."""
    headers = {"Authorization": f"Basic {basic_auth(PASSWORD)}", "Content-Type": kind}
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with without_proxy.open(urllib.request.Request(url, body, headers, method=method)) as reply:
        return dict(reply.headers)


@contextmanager
def serve(folder: Path) -> Iterator[Registry]:
    """Runs a registry that keeps its data in this new folder."""
    folder.mkdir()
    bcrypt = ["perl", "-e", "print crypt($ARGV[0], $ARGV[1])", PASSWORD, "$2b$04$" + "." * 22]
    (folder / "users").write_text(f"{USER}:{subprocess.check_output(bcrypt, text=True)}\n")
    config = {
        "version": "0.1",
        "http": {"addr": "127.0.0.1:0"},
        "storage": {"filesystem": {"rootdirectory": str(folder / "data")}},
        "auth": {"htpasswd": {"realm": "test", "path": str(folder / "users")}},
    }
    (folder / "config.yml").write_text(json.dumps(config))
    argv = [INSTALLED / "docker-registry", Path("serve"), folder / "config.yml"]
    log = folder / "log"
    with log.open("w") as file, subprocess.Popen(argv, env={}, stdout=file, stderr=file) as server:
        try:
            deadline = time.monotonic() + 60
            while not (found := re.search(r"listening on (127\.0\.0\.1:\d+)", log.read_text())):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise SystemExit(f"The registry did not start:\n{log.read_text()}")
                time.sleep(0.05)
            yield Registry(found[1])
        finally:
            server.kill()
