from django.apps import AppConfig


class HookonceConfig(AppConfig):
    name = "hookonce.django"
    label = "hookonce"
