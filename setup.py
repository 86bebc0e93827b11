"""Build thermokin from the metadata in settings.ini."""

from configparser import ConfigParser
from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py

ROOT = Path(__file__).parent
parser = ConfigParser(interpolation=None)
parser.read(ROOT / "settings.ini", encoding="utf-8")
settings = parser["DEFAULT"]


class BuildWithCourse(build_py):
    """Put the lessons of nbs/course in the package, for `thermokin lab` to copy."""

    def run(self):
        """Build the modules, then copy the lessons."""
        super().run()
        folder = Path(self.build_lib) / "thermokin" / "course"
        self.mkpath(str(folder))
        for lesson in (ROOT / "nbs" / "course").glob("*.ipynb"):
            self.copy_file(str(lesson), str(folder))


setup(
    cmdclass={"build_py": BuildWithCourse},
    name=settings["lib_name"],
    version=settings["version"],
    description=settings["description"],
    long_description=(ROOT / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    author=settings["author"],
    license_expression=settings["license"],
    python_requires=f">={settings['min_python']}",
    install_requires=settings["requirements"].split(),
    extras_require={
        key.removesuffix("_requirements"): value.split()
        for key, value in settings.items()
        if key.endswith("_requirements")
    },
    packages=find_packages(include=["thermokin", "thermokin.*"]),
    package_data={"thermokin": ["py.typed", "*.pyi", "data/*"]},
    entry_points={
        "console_scripts": ["thermokin = thermokin.cli.main:main"],
        "nbdev": ["thermokin = thermokin._modidx:d"],
    },
)
