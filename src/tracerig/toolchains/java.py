"""A Java program, with the jars that a pom.xml names. What a case runs is a script that starts the JVM."""

import contextlib
import os
import shlex
import ssl
import warnings
from pathlib import Path

from tracerig.toolchains import tools
from tracerig.toolchains.cache import Cache
from tracerig.toolchains.inputs import contents, variables
from tracerig.toolchains.job import Job
from tracerig.toolchains.recipe import Artifact, Recipe, Role

# Other people's jars name files and annotations that they do not bring.
_LINT = ("-Xlint:all,-path,-classfile", "-Werror", "-proc:none")
_COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"


class JavaRecipe(Recipe, frozen=True, kw_only=True, tag="java"):
    role: Role = "workload"
    sources: tuple[str, ...]
    main: str
    pom: str = ""
    # For the JVM.
    options: tuple[str, ...] = ()

    def make(self, cache: Cache) -> Artifact:
        java = tools.find("java", cache)
        env = java.environment() | {"JAVA_HOME": str(java.path.parent.parent)}

        def fetch(job: Job) -> None:
            places = [f"-Dmaven.repo.local={cache.root / 'maven'}", f"-DoutputDirectory={job.folder}"]
            trust = _trust_options(job.folder / "trust.p12")
            pom = job.folder / "pom.xml"
            pom.write_bytes((self.folder / self.pom).read_bytes())
            job.run(
                [tools.find("mvn", cache).path, "--batch-mode", "--file", pom, *places, *trust, _COPY_JARS],
                env=env,
            )

        jars = []
        if self.pom:
            pinned = contents(self.folder, [self.pom])
            folder = cache.entry("jars", pinned, fetch, title=f"the jars of {self.name}", provisions=True)
            jars = [f"{folder}/*"]

        def compile_all(job: Job) -> None:
            path = os.pathsep.join([str(job.folder), *jars])
            options = [*_LINT, "-encoding", "UTF-8", "-cp", path, "-d", str(job.folder)]
            job.run([java.path.with_name("javac"), *options, *self.sources], env=env, cwd=self.folder)
            start = shlex.join([str(java.path), *self.options, "-cp", path, self.main])
            (job.folder / self.name).write_bytes(os.fsencode(f'#!/bin/sh\nexec {start} "$@"\n'))
            (job.folder / self.name).chmod(0o755)

        inputs = [
            contents(self.folder, self.sources),
            self.main,
            self.options,
            jars,
            str(java.path),
            java.version,
            *variables("JDK_JAVAC_OPTIONS"),
        ]
        folder = cache.entry(self.name, inputs, compile_all, title=self.name)
        return self.artifact(folder / self.name, f"java {java.version}")


def _trust_options(store: Path) -> list[str]:
    """A JDK has authorities of its own, and a provisioned one knows nothing of the machine's."""
    from cryptography import x509
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.serialization import pkcs12

    certificates = []
    for each in ssl.create_default_context().get_ca_certs(binary_form=True):
        # Some old authorities have a serial number that is no longer allowed.
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(ValueError):
            certificates.append(pkcs12.PKCS12Certificate(x509.load_der_x509_certificate(each), None))
    if not certificates:
        return []
    store.write_bytes(pkcs12.serialize_java_truststore(certificates, serialization.NoEncryption()))
    return [f"-Djavax.net.ssl.trustStore={store}"]
