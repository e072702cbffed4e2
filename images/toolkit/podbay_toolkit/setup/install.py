"""Makes a workspace's environment from its repository's files. Whatever fails is only a warning."""

import time
from pathlib import Path

from podbay_toolkit import control
from podbay_toolkit.environment_files import plan as plans
from podbay_toolkit.environment_files.conda_file import CondaFile
from podbay_toolkit.environment_files.plan import Plan
from podbay_toolkit.environment_files.requirements import Line
from podbay_toolkit.environment_files.text import BrokenFile
from podbay_toolkit.messages import SessionAssignment
from podbay_toolkit.setup import custom_image, environment, half_installed
from podbay_toolkit.setup.apt import SystemPackages
from podbay_toolkit.setup.cache import EnvironmentCache
from podbay_toolkit.setup.conda import CondaEnvironment
from podbay_toolkit.setup.packages import Installer
from podbay_toolkit.setup.scripts import Scripts
from podbay_toolkit.setup.sdk import Sdk
from podbay_toolkit.setup.steps import INSTALL_SECONDS, Progress

RESET = "Choose Reset environment to have that, and start again."


class Installation:
    """One start's work on the environment."""

    def __init__(self, session: SessionAssignment, progress: Progress) -> None:
        self._session, self._progress = session, progress
        self._until = time.monotonic() + INSTALL_SECONDS
        self._venv = control.path("venv")
        self._first_start_done = self._venv / "podbay-started"
        self._conda = CondaEnvironment(self._venv)
        self._scripts = Scripts(self._venv, progress, self._until)
        self.system = SystemPackages(progress, self._until)

    def prepare(self, *, vital: bool) -> None:
        """Lay out the virtual environment, on conda's Python if there is one and else on the image's."""
        progress, venv, foundation = self._progress, self._venv, self._conda.foundation
        with progress.attempt(vital=vital):
            environment.prepare(
                venv, self._conda.python if foundation else Path(control.sandbox()["image_python"])
            )
        with progress.attempt():
            half_installed.keep_pip_journal(venv)
            environment.configure_kernels(venv)
            if foundation and not (venv / "conda-meta").is_symlink():  # by which IPython's %conda knows one
                (venv / "conda-meta").symlink_to("conda/conda-meta")
        with progress.attempt(vital=vital):
            if control.sandbox()["custom_site_packages"] is not None and (
                not foundation or foundation.has_sdk
            ):
                custom_image.complete(venv, progress, needs_kernel=self._session["workload"] == "notebook")

    def run(self, *, was_reset: bool) -> None:
        """Install the packages and run the scripts. Call `prepare` first."""
        progress, plan = self._progress, Plan(control.path("notebooks"))
        with progress.attempt():
            plan = self._read_plan()
        progress.warn(*plan.warnings)
        progress.update(environment_files=[plan.name_of(file) for file in plan.files])
        cache, is_copied = self._cache_for(plan), False
        with progress.attempt():
            # Whoever resets wants the packages installed afresh.
            is_copied = bool(cache and not was_reset and cache.fetch())
        is_complete = self._install_packages(plan, is_copied=is_copied)
        with progress.attempt():
            self._first_start_done.touch()
            if is_complete and cache and not is_copied:
                cache.save()
        with progress.attempt():
            if plan.post_build or plan.start:
                self._scripts.set_binders_variables()
            if plan.post_build:
                self._scripts.post_build(plan.post_build)
        with progress.attempt():
            if plan.start:
                self._scripts.start(plan.start)

    def _read_plan(self) -> Plan:
        """Read the files, but hold back what would replace an environment that its owner is using."""
        top, named = control.path("notebooks"), self._session["requirements_file"]
        plan = plans.read(top, named)
        follows_files = environment.foundation_of(self._venv) is not None
        if follows_files and not (plan.conda and self._is_used_on_the_images_python()):
            return plan
        kept = plans.read_only_requirements(top, named)
        if more := [plan.name_of(file) for file in plan.files if file not in kept.files]:
            kept.warnings.append(
                f"There is more to install: this environment was made without {', '.join(more)}. {RESET}"
            )
        return kept

    def _is_used_on_the_images_python(self) -> bool:
        return environment.foundation_of(self._venv) == "image" and environment.has_packages(self._venv)

    def _cache_for(self, plan: Plan) -> EnvironmentCache | None:
        """Give the cache if there is something to install, and the environment is untouched."""
        if not (plan.apt or plan.conda or plan.python or plan.pip or self._session["pip_packages"]):
            return None
        folders = {"venv": self._venv, "system": self.system.store.folder}
        traces = [self._first_start_done, self._conda.prefix, self.system.store.folder]
        is_used = environment.has_packages(self._venv) or any(trace.exists() for trace in traces)
        has_cache = self._session["has_environment_cache"] and control.sandbox()["paths"]["environment_cache"]
        if is_used or not has_cache or not environment.foundation_of(self._venv):
            return None
        return EnvironmentCache(plan, folders, self._progress)

    def _install_packages(self, plan: Plan, *, is_copied: bool) -> bool:
        """Install with apt, conda and pip, and say whether nothing failed."""
        progress, venv, removed = self._progress, self._venv, []
        installer = Installer(venv, progress, self._until, is_copied=is_copied)
        worked = dict.fromkeys(("apt", "conda", "files", "extras"), False)
        with progress.attempt():
            self.system.restore()
            worked["apt"] = self.system.install(plan.apt)
        with progress.attempt():
            worked["conda"] = self._install_conda(plan)
        if self._conda.foundation:
            self.prepare(vital=False)
            with progress.attempt():
                self._scripts.activate(self._conda.prefix, plan.conda.variables if plan.conda else {})
        with progress.attempt():
            half_installed.finish_pip_journal(venv, progress)
            removed = half_installed.remove_incomplete(venv, progress)
        with progress.attempt():
            worked["files"] = installer.install_plan(plan)
        with progress.attempt():
            worked["extras"] = installer.install_packages(self._session["pip_packages"])
        half_installed.warn_if_still_missing(removed, venv, progress)
        return all(worked.values())

    def _install_conda(self, plan: Plan) -> bool:
        try:
            wanted = plan.conda or self._for_another_python(plan)
        except BrokenFile as broken:
            self._progress.warn(plan.explain(broken))
            return False
        if not wanted:
            return True
        environment.set_foundation(self._venv, "conda")  # first, so that a start that fails is tried again
        return self._conda.install(wanted, self._progress, self._until)

    def _for_another_python(self, plan: Plan) -> CondaFile | None:
        """Describe a conda environment with the plan's Python, unless the workspace keeps its own."""
        foundation, wish = self._conda.foundation, plan.python
        current = foundation.python_version if foundation else wish and Sdk().python_version
        if foundation:
            self._progress.warn(*foundation.warnings)
        if not wish or wish.allows(str(current)):
            return None
        if foundation or self._is_used_on_the_images_python():
            self._progress.warn(
                f"{plan.name_of(wish.file)} asks for Python {wish.choose()}, and this is {current}. {RESET}"
            )
            return None
        return CondaFile(wish.file, [Line(wish.file, wish.line, f"python={wish.choose()}")])
