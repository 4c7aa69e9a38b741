"""Django's stock migrations, forwards and backwards, and its reflection of what they made."""

import io
import os

import django
from django.conf import settings
from django.core.management import call_command
from django.db import connection

settings.configure(
    DATABASES={
        "default": {
            "ENGINE": "django.db.backends.postgresql",
            "NAME": os.environ["PGDATABASE"],
            "OPTIONS": {"options": "-c search_path=shop"},
        }
    },
    INSTALLED_APPS=[
        f"django.contrib.{name}" for name in ("admin", "auth", "contenttypes", "sessions")
    ],
)
django.setup()

call_command("migrate", skip_checks=True, verbosity=0)
with connection.cursor() as cursor:
    indexes = connection.introspection.get_constraints(cursor, "auth_group")
assert indexes["auth_group_name_a6ea08ec_like"]["columns"] == ["name"]

models = io.StringIO()
call_command("inspectdb", "auth_user", stdout=models)
assert "username = models.CharField(unique=True, max_length=150)" in models.getvalue()

call_command("migrate", "contenttypes", "zero", skip_checks=True, verbosity=0)
assert "auth_user" not in connection.introspection.table_names()
