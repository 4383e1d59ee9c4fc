from decimal import Decimal

from django.db.models import F
from hookonce import Event, Wait
from hookonce.django import Worker

from .models import Order, Product

worker = Worker(consumer="store")


@worker.task("add_gift")
def add_gift(event: Event, tx: object) -> None:
    """An order of 70 or more gets a tea."""
    if Decimal(event.fields["total"]) < 70:
        return
    if not Order.objects.filter(shopify_id=event.fields["order"]).update(packing_note="Add a tea, as a gift."):
        raise Wait("the order is not there yet")
    Product.objects.filter(sku="tea").update(on_hand=F("on_hand") - 1)
