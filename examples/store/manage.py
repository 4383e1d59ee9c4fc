"""As much of a Django project as the worker needs. Yours has its own settings."""

import os
from pathlib import Path

from django.conf import settings
from django.core.management import execute_from_command_line
from psycopg.conninfo import conninfo_to_dict

url = conninfo_to_dict(os.environ.get("DATABASE_URL") or Path(".hookonce/database-url").read_text().strip())
settings.configure(
    INSTALLED_APPS=["hookonce.django", "store"],
    DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", "NAME": url.pop("dbname"), "OPTIONS": url}},
    DEFAULT_AUTO_FIELD="django.db.models.BigAutoField",
)
execute_from_command_line()
