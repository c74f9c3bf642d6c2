"""A Java program, with the jars that a pom.xml names. What a case runs is a script that starts the JVM."""

import os
import shlex

from tracerig.toolchains import tools
from tracerig.toolchains.cache import Cache, contents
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
            pom = job.folder / "pom.xml"
            pom.write_bytes((self.folder / self.pom).read_bytes())
            job.run(
                [tools.find("mvn", cache).path, "--batch-mode", "--file", pom, *places, _COPY_JARS], env=env
            )

        jars = []
        if self.pom:
            pinned = contents(self.folder, [self.pom])
            folder = cache.entry("jars", pinned, fetch, title=f"the jars of {self.name}", provisions=True)
            jars = [f"{folder}/*"]

        def compile_all(job: Job) -> None:
            path = os.pathsep.join([str(job.folder), *jars])
            javac = [
                java.path.with_name("javac"),
                *_LINT,
                "-encoding",
                "UTF-8",
                "-cp",
                path,
                "-d",
                job.folder,
            ]
            job.run([*javac, *self.sources], env=env, cwd=self.folder)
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
        ]
        folder = cache.entry(self.name, inputs, compile_all, title=self.name)
        return self.artifact(folder / self.name, f"java {java.version}")
