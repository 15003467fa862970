import configparser
import os


def section(name: str) -> dict[str, int]:
    parser = configparser.ConfigParser()
    parser.read(["config/base.ini", f"config/{os.environ.get('APP_PROFILE', 'dev')}.ini"])
    return {
        key: int(os.environ.get(f"APP_{name}_{key}".upper(), value))
        for key, value in parser[name].items()
    }
