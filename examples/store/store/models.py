from django.db import models


class Product(models.Model):
    sku = models.CharField(max_length=64, unique=True)
    on_hand = models.IntegerField()


class Order(models.Model):
    shopify_id = models.BigIntegerField(unique=True)
    name = models.CharField(max_length=32)
    email = models.EmailField(blank=True)
    financial_status = models.CharField(max_length=32)
    total = models.DecimalField(max_digits=12, decimal_places=2)
    cancelled_at = models.DateTimeField(null=True)
    packing_note = models.TextField(default="")
    created_at = models.DateTimeField(auto_now_add=True)
    updated_at = models.DateTimeField(auto_now=True)


class Line(models.Model):
    shopify_id = models.BigIntegerField()
    order = models.ForeignKey(Order, models.CASCADE, to_field="shopify_id")
    product = models.ForeignKey(Product, models.PROTECT, to_field="sku", null=True)
    title = models.CharField(max_length=255)
    quantity = models.PositiveIntegerField()
    requires_shipping = models.BooleanField()
    price = models.DecimalField(max_digits=12, decimal_places=2)

    class Meta:
        constraints = (models.UniqueConstraint(fields=["order", "shopify_id"], name="one_line"),)


class Refund(models.Model):
    shopify_id = models.BigIntegerField(unique=True)
    order = models.ForeignKey(Order, models.PROTECT)
    amount = models.DecimalField(max_digits=12, decimal_places=2)
