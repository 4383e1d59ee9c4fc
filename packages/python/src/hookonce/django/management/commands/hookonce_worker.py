"""`manage.py hookonce_worker shop.webhooks.worker`"""

from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.utils.module_loading import import_string

from hookonce.django import Worker


class Command(BaseCommand):
    help = "Runs hookonce's tasks until SIGTERM or Ctrl-C."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("worker", help="the dotted path of your Worker, such as shop.webhooks.worker")
        parser.add_argument("--drain", action="store_true", help="end once no task is due")

    def handle(self, *args: Any, **options: Any) -> None:
        worker = import_string(options["worker"])
        if not isinstance(worker, Worker):
            raise CommandError(f"{options['worker']} is not a hookonce.django.Worker; name the variable that holds it")
        if options["drain"]:
            worker.drain()
        else:
            worker.run()
