"""The chart and the sidecar manifest, judged by Helm, a real API server and `mcp-pep check`."""

import json
import re
import textwrap

import pytest

from support import DEPLOY, CommandFailed, run
from testkit.paths import BINARY, ROOT

CHART = (DEPLOY / "helm/mcp-pep", "--values", DEPLOY / "helm/example-values.yaml")
SIDECAR = (DEPLOY / "sidecar.yaml").read_text()
ALONE = ("replicas=1", "keysSecret=", "config.store=null", "ingress.enabled=false")
EVERY_OPTION = (
    "imagePullSecrets[0].name=pull",
    "env[0].name=OTEL_SERVICE_NAME,env[0].value=gateway",
    "extraVolumes[0].name=ca,extraVolumes[0].secret.secretName=ca",
    "extraVolumeMounts[0].name=ca,extraVolumeMounts[0].mountPath=/etc/ca",
    "storage.className=fast,shutdown.drainSeconds=300,config.limits.connections=5000",
    "ingress.className=public,ingress.annotations.note=text,config.public_url=https://mcp.example.com:8443/ai",
    "networkPolicy.clients[0].podSelector.matchLabels.app=ingress",
    "config.servers.search.url=https://search.example.com/mcp,config.servers.search.policy=finance.yaml",
    "networkPolicy.servers.search.external=true",
    "serviceAccountName=gateway",
    "podAnnotations.note=text,nodeSelector.pool=edge,tolerations[0].operator=Exists",
)


def render(*settings, values=()):
    options = [f"--values={file}" for file in values] + [f"--set={setting}" for setting in settings]
    return run("helm", "template", "gw", *CHART, "--namespace=gateway", *options)


def admit(kubectl, manifests):
    """The objects by `Kind/name`. An unknown field fails, as does a pod that is not `restricted`."""
    options = ("--dry-run=server", "--validate=strict", "--warnings-as-errors", "--output=json")
    items = json.loads(kubectl("apply", "--filename=-", *options, stdin=manifests))["items"]
    return {f"{item['kind']}/{item['metadata']['name']}": item for item in items}


def check(objects, folder):
    """Checks the gateway's files, and that its pod provides what they name. Returns the pod."""
    (files,) = (item["data"] for item in objects.values() if item["kind"] == "ConfigMap")
    (pod,) = (item["spec"]["template"] for item in objects.values() if item["kind"] == "StatefulSet")
    for name, text in files.items():
        (folder / name).write_text(text)
    secrets = {"REDIS_PASSWORD": "synthetic", "CLIENT_SECRET": "synthetic"}
    run(BINARY, "check", "--config", folder / "gateway.yaml", env=secrets)

    config, (gateway,) = files["gateway.yaml"], pod["spec"]["containers"]
    mounts = {mount["mountPath"] for mount in gateway["volumeMounts"]}
    assert set(re.findall(r"(?:state_dir|keys_file): (/[^\s]+?)(?:/keys.json)?\n", config)) <= mounts
    ports = {str(port["containerPort"]) for port in gateway["ports"]}
    assert set(re.findall(r"listen: 0.0.0.0:(\d+)", config)) == ports
    drain = re.search(r"drain: (\d+)s", config)
    needed = gateway["lifecycle"]["preStop"]["sleep"]["seconds"] + (int(drain[1]) if drain else 25)
    assert pod["spec"]["terminationGracePeriodSeconds"] > needed
    for service in (item for item in objects.values() if item["kind"] == "Service"):
        assert service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
    return pod


def kubernetes_recipe():
    """The YAML of the manual's recipe, and the service account's files that it reads."""
    manual = (ROOT / "docs/identity.md").read_text()
    recipe = re.search(r"(?s)### Kubernetes\n+```yaml\n(.*?)```", manual)[1]
    files = set(re.findall(r"_file: (/[^\s}]+)", recipe))
    assert files
    return recipe, files


def test_the_chart_mounts_the_service_account_only_for_the_kubernetes_recipe(kubectl, tmp_path):
    def is_mounted(manifests):
        pod = admit(kubectl, manifests)["StatefulSet/gw"]["spec"]["template"]["spec"]
        return pod["automountServiceAccountToken"]

    recipe, files = kubernetes_recipe()
    assert files <= {f"/var/run/secrets/kubernetes.io/serviceaccount/{name}" for name in ("token", "ca.crt")}
    values = tmp_path / "values.yaml"
    values.write_text("config:\n" + textwrap.indent(recipe, "  "))
    assert is_mounted(render(values=[values]))
    assert not is_mounted(render())


def test_the_sidecar_gives_the_kubernetes_recipes_files_to_the_gateway_alone(kubectl):
    pod = admit(kubectl, SIDECAR)["StatefulSet/finance"]["spec"]["template"]["spec"]
    (volume,) = (volume for volume in pod["volumes"] if "projected" in volume)
    token, authority = volume["projected"]["sources"]
    names = (token["serviceAccountToken"]["path"], authority["configMap"]["items"][0]["path"])
    mounts = {mount["name"]: mount["mountPath"] for mount in pod["containers"][0]["volumeMounts"]}
    assert {f"{mounts[volume['name']]}/{name}" for name in names} == kubernetes_recipe()[1]
    assert not pod["automountServiceAccountToken"]
    assert "volumeMounts" not in pod["initContainers"][0]


def test_the_chart_passes_its_linter():
    run("helm", "lint", "--strict", *CHART)


@pytest.mark.parametrize("settings", [(), ALONE, EVERY_OPTION], ids=["example", "alone", "every option"])
def test_the_chart_is_admitted_and_its_configuration_loads(kubectl, tmp_path, settings):
    objects = admit(kubectl, render(*settings))
    check(objects, tmp_path)
    assert ("PodDisruptionBudget/gw" in objects) == ("Ingress/gw" in objects) == (settings != ALONE)


def test_the_example_of_features_is_admitted_and_its_configuration_loads(kubectl, tmp_path):
    objects = admit(kubectl, render(values=[DEPLOY / "helm/example-features.yaml"]))
    (cerbos,) = check(objects, tmp_path)["spec"]["initContainers"]
    assert cerbos["restartPolicy"] == "Always"
    assert "path: false" in (tmp_path / "gateway.yaml").read_text()
    assert objects["NetworkPolicy/gw-to-search"]["metadata"]["namespace"] == "search"


def test_a_volume_of_the_users_at_tmp_replaces_the_charts(kubectl):
    volume = "extraVolumes[0].name=own,extraVolumes[0].emptyDir.medium=Memory"
    objects = admit(
        kubectl, render(volume, "extraVolumeMounts[0].name=own,extraVolumeMounts[0].mountPath=/tmp")
    )
    (gateway,) = objects["StatefulSet/gw"]["spec"]["template"]["spec"]["containers"]
    assert [mount["name"] for mount in gateway["volumeMounts"] if mount["mountPath"] == "/tmp"] == ["own"]


@pytest.mark.parametrize(
    ("setting", "is_shared"),
    [
        ("config.servers.time.command={mcp-server-time}", True),
        ("config.servers_dir.path=teams,config.servers_dir.permit.time={command}", True),
        ("config.servers_dir=teams", False),
    ],
)
def test_only_a_pod_with_stdio_servers_shares_its_processes(kubectl, setting, is_shared):
    pod = admit(kubectl, render(setting))["StatefulSet/gw"]["spec"]["template"]["spec"]
    assert pod.get("shareProcessNamespace", False) == is_shared


def test_the_sidecar_is_admitted_and_its_configuration_loads(kubectl, tmp_path):
    (server,) = check(admit(kubectl, SIDECAR), tmp_path)["spec"]["initContainers"]
    (address,) = (word.removeprefix("--listen=") for word in server["args"] if "--listen=" in word)
    assert address.startswith("127.0.0.1:")
    assert f"url: http://{address}/mcp" in (tmp_path / "gateway.yaml").read_text()


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ("periodSeconds", "period", "unknown field"),
        ("runAsNonRoot: true", "runAsNonRoot: false", "restricted"),
    ],
)
def test_the_api_server_does_notice_mistakes(kubectl, right, wrong, complaint):
    with pytest.raises(CommandFailed, match=complaint):
        admit(kubectl, SIDECAR.replace(right, wrong))


def test_a_server_admits_only_the_gateways_pods(kubectl):
    objects = admit(kubectl, render())
    policy = objects["NetworkPolicy/gw-to-finance"]
    assert policy["metadata"]["namespace"] == "finance"
    assert policy["spec"]["podSelector"] == {"matchLabels": {"app": "finance"}}
    gateway = {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "gateway"}},
        "podSelector": objects["StatefulSet/gw"]["spec"]["selector"],
    }
    assert policy["spec"]["ingress"] == [{"from": [gateway]}]


def test_metrics_are_closed_until_a_peer_is_named(kubectl):
    rules = admit(kubectl, render("networkPolicy.monitoring=null"))["NetworkPolicy/gw"]["spec"]["ingress"]
    assert {port["port"] for rule in rules for port in rule["ports"]} == {8080}


def test_only_a_setting_that_needs_a_restart_changes_the_pod():
    def stateful_set(*settings):
        return next(part for part in render(*settings).split("---") if "kind: StatefulSet" in part)

    assert stateful_set(r"files.finance\.yaml=rules: []", "config.log_level=debug") == stateful_set()
    assert stateful_set("config.audit.retention=400d") != stateful_set()


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ("config.store=null", "several replicas need config.store"),
        ("keysSecret=", "several replicas need keysSecret"),
        ("config.public_url=null", "config.public_url is required"),
        ("config.issuers=null", "config.issuers is required"),
        ("config.servers=null", "config.servers is required"),
        ("config.state_dir=/tmp", "the chart sets config.state_dir"),
        ("config.limits.drain=5m", "set shutdown.drainSeconds"),
        (r"files.gateway\.yaml=text", "gateway.yaml comes from config"),
        ("config.servers.other.url=http://other/mcp", "callers could go around the gateway"),
        ("networkPolicy.servers.finance.podLabels=null", "networkPolicy.servers.finance needs podLabels"),
    ],
)
def test_the_chart_refuses(setting, complaint):
    with pytest.raises(CommandFailed, match=f"execution error.*{complaint}"):
        render(setting)
