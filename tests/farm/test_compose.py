"""`docker-compose.yml` as Compose reads it, and its commands run as plain processes."""

import json
import re
import subprocess
from pathlib import Path

import psycopg
import pytest
import redis
import yaml

import needs
from farm.lab import PROGRAMS, stapes, wait_for
from servers import Postgres, free_port

ROOT = Path(__file__).parents[2]
PROFILES = ["--profile=gpu", "--profile=board", "--profile=tflm"]


def compose(env_file, *arguments):
    command = [needs.program("docker-compose"), "-f", ROOT / "docker-compose.yml"]
    command += ["--env-file", env_file, *arguments, "config"]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture(scope="module")
def env_file(tmp_path_factory):
    """Made by the command at the top of the file."""
    needs.program("openssl")
    folder = tmp_path_factory.mktemp("compose")
    recipe = re.findall(r"^#   (.*)$", (ROOT / "docker-compose.yml").read_text(), re.MULTILINE)
    subprocess.run("\n".join(recipe), shell=True, check=True, cwd=folder)
    return folder / ".env"


@pytest.fixture(scope="module")
def secrets(env_file):
    return dict(line.split("=") for line in env_file.read_text().split())


@pytest.fixture(scope="module")
def services(env_file):
    done = compose(env_file, *PROFILES)
    assert done.returncode == 0, done.stderr
    return yaml.safe_load(done.stdout)["services"]


def test_no_secret_has_a_default(secrets, tmp_path):
    assert len(secrets) == 5
    text = (ROOT / "docker-compose.yml").read_text()
    for name in secrets:
        assert set(re.findall(r"\$\{?" + name + "(..)", text)) == {":?"}
    (tmp_path / "env").touch()
    assert "see the top of docker-compose.yml" in compose(tmp_path / "env").stderr


def test_each_service_is_checked_unprivileged_and_told_only_its_own_secrets(services, secrets):
    worker, agent = {"STAPES_WORKER_TOKEN", "REDIS_PASSWORD"}, {"STAPES_AGENT_TOKEN"}
    assert {
        name: {key for key, secret in secrets.items() if secret in json.dumps(service)}
        for name, service in services.items()
    } == {
        "controller": set(secrets),
        "postgres": {"POSTGRES_PASSWORD"},
        "redis": {"REDIS_PASSWORD"},
        **dict.fromkeys(["worker", "gpu-worker"], worker),
        **dict.fromkeys(["agent", "board-agent", "tflm-agent"], agent),
    }
    stages = re.split(r"^FROM \S+ AS ", (ROOT / "Dockerfile").read_text(), flags=re.MULTILINE)
    unprivileged = {stage.split()[0] for stage in stages if "\nUSER stapes\n" in stage}
    for service in services.values():
        assert service["healthcheck"]["test"]
        assert (
            service.get("user") in ("postgres", "redis")
            or service["build"]["target"] in unprivileged
        )
        assert all("127.0.0.1" in str(port) for port in service.get("ports", []))
    assert "ports" not in services["postgres"]


def test_the_files_own_commands_make_a_farm(lab, services, secrets, few_recordings):
    needs.program("redis-server")
    postgres = Postgres(lab.folder / "postgres")
    ports = {"8000": free_port(), "6379": free_port(), "5432": postgres.port}

    def here(text, name):
        """What Docker would see to: addresses, ports and the volume."""
        text = re.sub(r"0\.0\.0\.0|\b(controller|postgres|redis)(?=:\d)", "127.0.0.1", text)
        text = re.sub(r"\b(8000|6379|5432)\b", lambda port: str(ports[port[0]]), text)
        return text.replace("/data", str(lab.folder / name))

    def launch(name, command, log):
        variables = {key: here(value, name) for key, value in services[name]["environment"].items()}
        variables["STAPES_HOME"] = here("/data", name)
        return lab.start(log, [here(word, name) for word in command], **variables)

    def is_healthy(name):
        form, *command = services[name]["healthcheck"]["test"]
        command = ["sh", "-c", *command] if form == "CMD-SHELL" else command
        return launch(name, command, "checks").wait() == 0

    def bring_up(*names):
        assert not any(map(is_healthy, names))
        started = [launch(name, services[name]["command"], name) for name in names]
        wait_for(lambda: all(map(is_healthy, names)), every_s=1)
        return started

    database = services["postgres"]["environment"]
    postgres.password = database["POSTGRES_PASSWORD"]
    login = {"user": database["POSTGRES_USER"], "password": postgres.password}
    assert not is_healthy("postgres")
    with postgres:
        with psycopg.connect(postgres.url, autocommit=True, **login) as connection:
            connection.execute(f"CREATE DATABASE {database['POSTGRES_DB']}")
        assert is_healthy("postgres")
        bring_up("redis")
        programs = [*bring_up("controller"), *bring_up("worker", "agent")]

        with pytest.raises(redis.AuthenticationError):
            redis.Redis("127.0.0.1", ports["6379"]).ping()
        broker = redis.Redis("127.0.0.1", ports["6379"], password=secrets["REDIS_PASSWORD"])
        with pytest.raises(redis.exceptions.NoPermissionError):
            broker.config_set("maxmemory", "0")

        config = lab.folder / "search.toml"
        config.write_text("population=2\ngenerations=1\nepochs=1\nfinal_epochs=1\nfinalists=1")
        url = here("http://controller:8000", "user")
        command = stapes("search", few_recordings, "--config", config, "--url", url)
        assert lab.start("user", command, STAPES_TOKEN=secrets["STAPES_TOKEN"]).wait(600) == 0
        assert {"cmdstat_lpush", "cmdstat_brpop"} <= set(broker.info("commandstats"))

        for program in reversed(programs):
            program.terminate()
            assert program.wait(120) == 0
    for name in ("controller", "worker"):
        levels = {json.loads(line)["level"] for line in lab.output(name).splitlines()}
        assert levels <= {"info", "warning"}
        assert not any(secret in lab.output(name) for secret in secrets.values())


@pytest.mark.parametrize("name", ["board-agent", "tflm-agent", "gpu-worker"])
def test_a_profiles_command_names_what_this_machine_lacks(lab, services, name):
    variables = services[name]["environment"] | {
        "STAPES_URL": f"http://127.0.0.1:{free_port()}",
        "STAPES_BROKER_URL": "",
        "CUDA_VISIBLE_DEVICES": "",
    }
    program, *options = services[name]["command"]
    port = str(lab.folder / "no-port")
    options = [option.replace("/dev/ttyACM0", port) for option in options]
    lab.start(name, [PROGRAMS / program, *options], **variables)
    told = {"board-agent": port, "tflm-agent": "STAPES_TFLM_LIBRARY", "gpu-worker": "no GPU"}
    wait_for(lambda: told[name] in lab.output(name))
