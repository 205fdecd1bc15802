"""Stands in for a kubelet: gives a pod's containers the volumes and variables that the API server has for it.

It does not apply seccomp profiles, resource limits or network policies.
"""

import base64
import json
import os
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from images import Container
from testkit.encoding import Json
from testkit.fetch import fetch
from testkit.waiting import eventually


class Pod:
    def __init__(self, kubectl: Callable[..., str], name: str, folder: Path) -> None:
        self._kubectl = kubectl
        self._folder = folder
        found = eventually(
            lambda: kubectl("get", "pod", name, "--ignore-not-found", "-o=json"), f"pod {name}"
        )
        self.spec = json.loads(found)["spec"]
        self._group = self.spec["securityContext"]["fsGroup"]
        self.sync_volumes()

    def sync_volumes(self) -> None:
        for volume in self.spec["volumes"]:
            path = self._folder / volume["name"]
            path.mkdir(exist_ok=True)
            os.chown(path, 0, self._group)
            path.chmod(0o2775)
            if source := volume.get("configMap"):
                self._project(path, source, self._data("configmap", source["name"]))
            elif source := volume.get("secret"):
                self._project(path, source, self._data("secret", source["secretName"]))

    def container(self, name: str, image: Container) -> Container:
        spec, security = self.container_spec(name), self.spec["securityContext"]
        mounts = [
            f"{self._folder / mount['name']}:{mount['mountPath']}:{'ro' if mount.get('readOnly') else 'rw'}"
            for mount in spec.get("volumeMounts", [])
        ]
        env = {}
        for source in spec.get("envFrom", []):
            env |= self._data("secret", source["secretRef"]["name"])
        user = {"User": f"{security['runAsUser']}:{security['runAsGroup']}"}
        return replace(image, config=image.config | user, mounts=mounts, env=env)

    def container_spec(self, name: str) -> Json:
        containers = self.spec["containers"] + self.spec.get("initContainers", [])
        return next(container for container in containers if container["name"] == name)

    def passes_probes(self, name: str) -> bool:
        spec = self.container_spec(name)
        ports = {port["name"]: port["containerPort"] for port in spec["ports"]}
        probes = [value["httpGet"] for key, value in spec.items() if key.endswith("Probe")]
        assert probes
        return all(fetch(f"http://127.0.0.1:{ports[get['port']]}{get['path']}")[0] == 200 for get in probes)

    def _data(self, kind: str, name: str) -> dict[str, str]:
        data = json.loads(self._kubectl("get", kind, name, "-o=json"))["data"]
        if kind == "secret":
            return {key: base64.b64decode(value).decode() for key, value in data.items()}
        return data

    def _project(self, path: Path, source: Json, data: dict[str, str]) -> None:
        """Writes a new folder and swaps the link `..data` to it, as a kubelet does."""
        version = Path(tempfile.mkdtemp(prefix="..", dir=path))
        version.chmod(0o755)
        names = {item["key"]: item["path"] for item in source.get("items", [])} or {key: key for key in data}
        for key, name in names.items():
            (version / name).write_text(data[key])
            (version / name).chmod(source["defaultMode"])
            os.chown(version / name, 0, self._group)
            if not (path / name).is_symlink():
                (path / name).symlink_to(f"..data/{name}")
        (path / "..data_tmp").symlink_to(version.name)
        (path / "..data_tmp").rename(path / "..data")
