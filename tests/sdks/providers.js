// Each provider's own SDK, by what it can do: `sign` makes a request, and `verify` judges one that `hookonce send` made.
import adyen from "@adyen/api-library";
import { LinearWebhookClient } from "@linear/sdk/webhooks";
import { sign as signAsGithub } from "@octokit/webhooks-methods";
import { Paddle } from "@paddle/paddle-node-sdk";
import { WorkOS } from "@workos-inc/node";
import braintree from "braintree";
import { parse as parseAsGocardless } from "gocardless-nodejs/webhooks";
import mercadopago from "mercadopago";
import OpenAI from "openai";
import Razorpay from "razorpay";
import { Webhook as StandardWebhook } from "standardwebhooks";
import Stripe from "stripe";
import { Webhook as Svix } from "svix";
import twilio from "twilio";

const FORM = { "content-type": "application/x-www-form-urlencoded" };
const json = (event) => JSON.stringify({ ...event, note: "Zoë" });

const standard = (family, Webhook) => (secret) => {
  const [body, now] = [json({ type: "invoice.paid", data: { id: "1" } }), new Date()];
  const values = { id: "msg_1", timestamp: Math.floor(now / 1000), signature: new Webhook(secret).sign("msg_1", now, body) };
  return { body, headers: Object.entries(values).map(([name, value]) => [`${family}-${name}`, value]) };
};

export const sign = {
  adyen(secret) {
    const item = { pspReference: "1", merchantAccountCode: "Shop", merchantReference: "a:b", eventCode: "AUTHORISATION", success: "true" };
    item.amount = { value: 2500, currency: "EUR" };
    item.additionalData = { hmacSignature: new adyen.hmacValidator().calculateHmac(item, secret) };
    return { body: json({ live: "false", notificationItems: [{ NotificationRequestItem: item }] }) };
  },
  braintree(privateKey) {
    const gateway = new braintree.BraintreeGateway({ environment: braintree.Environment.Sandbox, merchantId: "m", publicKey: "p", privateKey });
    const { bt_signature, bt_payload } = gateway.webhookTesting.sampleNotification("subscription_charged_successfully", "sub_1");
    return { body: new URLSearchParams({ bt_signature, bt_payload }).toString(), headers: FORM };
  },
  async github(secret) {
    const body = json({ action: "opened", issue: { id: 1 } });
    return { body, headers: { "x-hub-signature-256": await signAsGithub(secret, body), "x-github-event": "issues", "x-github-delivery": "1" } };
  },
  standard_webhooks: standard("webhook", StandardWebhook),
  stripe(secret) {
    const payload = json({ id: "evt_1", type: "charge.succeeded" });
    return { body: payload, headers: { "stripe-signature": Stripe.webhooks.generateTestHeaderString({ payload, secret }) } };
  },
  svix: standard("svix", Svix),
  twilio(secret, url) {
    const fields = { MessageSid: "SM1", MessageStatus: "delivered", Body: "Zoë & co" };
    const signature = twilio.getExpectedTwilioSignature(secret, url, fields);
    return { body: new URLSearchParams(fields).toString(), headers: { ...FORM, "x-twilio-signature": signature } };
  },
  async workos(secret) {
    const [event, now] = [{ id: "event_1", event: "user.created", data: { id: "1" } }, Date.now()];
    const signature = await new WorkOS("sk_test").webhooks.computeSignature(now, event, secret);
    return { body: JSON.stringify(event), headers: { "workos-signature": `t=${now}, v1=${signature}` } };
  },
};

// One that refuses gives false, or throws.
export const verify = {
  gocardless: (secret, { body, headers }) => parseAsGocardless(body, secret, headers["webhook-signature"]),
  linear: (secret, { body, headers }) =>
    new LinearWebhookClient(secret).verify(Buffer.from(body), headers["linear-signature"], JSON.parse(body).webhookTimestamp),
  mercado_pago: (secret, { headers, query }) =>
    mercadopago.WebhookSignatureValidator.validate({ secret, xSignature: headers["x-signature"], dataId: query.get("data.id") }),
  openai: (secret, { body, headers }) => new OpenAI({ apiKey: "unused" }).webhooks.verifySignature(body, headers, `whsec_${secret}`),
  paddle: (secret, { body, headers }) => new Paddle("unused").webhooks.isSignatureValid(body, secret, headers["paddle-signature"]),
  razorpay: (secret, { body, headers }) => Razorpay.validateWebhookSignature(body, headers["x-razorpay-signature"], secret),
};
