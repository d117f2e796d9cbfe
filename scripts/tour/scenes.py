"""The story. Each claim on the screen is checked against what the services recorded."""

import json
from collections import Counter

from .services import (Crowd, Kitchen, Payments, Shop, Workshop, free_address, wait_for_listener,
                       wait_until)
from .stage import BOLD, DIM, GREEN, RED, YELLOW, Stage, expect, paint

ORDERS = [f"order-{number:02}" for number in range(1, 11)]
FAULTS = "--refuse-every 4 --stall-every 6 --stall-ms 900 --die-every 7"

CONFIGURATION = """\
ledger: keys.db
dependencies:
  shop:
    listen: {shop_listen}
    url: {shop}
  payments:
    listen: {payments_listen}
    url: {payments}
    idempotency: {{keys: enforce}}
    reconcile:
      url: {payments}/v1/charges/by-order/{{id}}
      id: /order_id
"""


def calls(stage: Stage, workshop: Workshop) -> None:
    shop = Shop(workshop)
    workshop.environment["SHOP"] = shop.url
    stage.title("1 of 4: a call to a bad service")

    stage.say("The shop is flaky. Respite retries, after a short random sleep.")
    done = stage.play("respite call --backoff.base 300ms $SHOP/prices")
    expect(done.status == 0 and shop.seen["/prices"] == 3, "a success at the third attempt")
    stage.verdict(GREEN, "succeeded (exit 0), at the third attempt")

    stage.say("This page never answers. Every wait has a limit, so the call still ends.")
    done = stage.play("respite call --timeout.attempt 600ms --backoff.base 100ms $SHOP/report")
    expect(done.status == 1 and shop.seen["/report"] > 1, "a failure after several timeouts")
    stage.verdict(YELLOW, f"failed (exit 1), after {shop.seen['/report']} attempts")

    stage.say("The shop takes a refund, then drops the connection. Did the money move? Nobody "
              "can tell, so Respite says that, and does not send it again.")
    done = stage.play("respite call -d amount=4999 $SHOP/refunds")
    expect(done.status == 3 and shop.seen["/refunds"] == 1, "one refund, with an unknown outcome")
    stage.verdict(YELLOW, "unknown (exit 3), and the shop got it once")


def set_order(workshop: Workshop, order: str) -> None:
    workshop.environment["CHARGE"] = json.dumps(
        {"amount": 4999, "currency": "USD", "order_id": order})


def charge_everyone(stage: Stage, workshop: Workshop, payments: Payments, command: str,
                    retry_mark: str) -> Counter[str]:
    workshop.environment["PAYMENTS"] = payments.url
    stage.show(command)
    for order in ORDERS:
        set_order(workshop, order)
        done = stage.run(command)
        expect(done.status == 0, f"{order} to be paid, but: {done.output}")
        attempts, times = 1 + done.output.lower().count(retry_mark), payments.charges()[order]
        stage.line(f"{order}   {attempts} attempt{'s' if attempts > 1 else ' '}   "
                   + (paint(GREEN, "charged once") if times == 1
                      else paint(RED, "CHARGED TWICE" if times == 2 else f"CHARGED {times} TIMES")))
        stage.pause(0.1)
    return payments.charges()


def charged_twice(charges: Counter[str]) -> int:
    return sum(times > 1 for times in charges.values())


def charges(stage: Stage, workshop: Workshop) -> None:
    stage.title("2 of 4: ten customers, and a payments service having a bad day")
    stage.say("example-payments refuses some charges, stalls on some, and now and then dies "
              "between its commit and its answer. First, blind retries with no keys:")
    blind = charge_everyone(
        stage, workshop, Payments(workshop, "blind", f"{FAULTS} --ignore-keys"),
        "curl -f -m 0.6 --retry 8 --retry-delay 1 --retry-all-errors \\\n"
        '-d "$CHARGE" $PAYMENTS/v1/charges', "will retry")
    expect(charged_twice(blind) > 0, "blind retries to charge someone twice")

    stage.say("The same faults, with Respite at both ends. The caller sends one key for all its "
              "attempts; the service commits key, charge and answer together.")
    keyed = charge_everyone(
        stage, workshop, Payments(workshop, "keyed", FAULTS),
        "respite call --key -m 0.8 --retry 8 --backoff.base 200ms \\\n"
        '--json "$CHARGE" $PAYMENTS/v1/charges', "retrying")
    expect(keyed == Counter(ORDERS), "Respite to charge each customer exactly once")

    stage.say("Counted from the service's database:")
    stage.line(paint(DIM, f"{'':15}{'customers':>10}{'charges':>10}{'charged twice':>16}"))
    for name, colour, counted in (("blind retries", RED, blind), ("Respite", GREEN, keyed)):
        stage.line(paint(colour, f"{name:15}{len(counted):10}{sum(counted.values()):10}"
                                 f"{charged_twice(counted):16}"))
    stage.pause(2)


def start_proxy(stage: Stage, workshop: Workshop, payments: Payments) -> None:
    listeners = {"SHOP": free_address(), "PAYMENTS": free_address()}
    text = CONFIGURATION.format(shop_listen=listeners["SHOP"], shop=Shop(workshop).url,
                                payments_listen=listeners["PAYMENTS"], payments=payments.url)
    (workshop.folder / "respite.yaml").write_text(text)
    stage.show("cat respite.yaml")
    for line in text.splitlines():
        stage.line(line)
    stage.show("respite proxy -c respite.yaml &")
    workshop.spawn(["respite", "proxy", "-c", "respite.yaml"], workshop.log)
    for name, address in listeners.items():
        wait_for_listener(address)
        workshop.environment[name] = f"http://{address}"
    stage.pause(1.5)


def proxy(stage: Stage, workshop: Workshop) -> None:
    stage.title("3 of 4: the proxy, for programs that you cannot change")
    stage.say("This payments service knows nothing of keys, and dies after every charge. $SHOP "
              "and $PAYMENTS now point at the proxy.")
    payments = Payments(workshop, "legacy", "--ignore-keys --die-every 1")
    start_proxy(stage, workshop, payments)

    stage.say("Plain curl, with no retries of its own, against the flaky shop:")
    done = stage.play("curl -si $SHOP/prices | grep -E '^(HTTP|Respite-Attempts|[{])'")
    expect(" 200 " in done.output and "Attempts: 3" in done.output, "a 200 after 3 attempts")
    stage.verdict(GREEN, "the proxy rode out two 503s")

    set_order(workshop, "order-11")
    charge = ("curl -si -H 'Idempotency-Key: k11' -d \"$CHARGE\" $PAYMENTS/v1/charges \\\n"
              "| grep -E '^(HTTP|Respite-Outcome|Idempotent)'")
    stage.say("A charge. The service commits it, and dies before it answers.")
    done = stage.play(charge)
    expect("Outcome: unknown" in done.output, "an unknown outcome")
    stage.verdict(YELLOW, "unknown: the proxy will not send this key again")

    stage.say("In the background, the proxy asks the service what became of that order. Then "
              "the customer tries again:")
    settled = "respite ledger list -c respite.yaml --state done"
    wait_until(lambda: "k11" in stage.run(settled).output, "the proxy to reconcile the charge")
    done = stage.play(charge)
    expect(" 200 " in done.output and "Replayed: true" in done.output, "a replayed success")
    expect(payments.charges() == Counter(["order-11"]), "exactly one charge")
    stage.verdict(GREEN, "answered from the ledger, and the database holds one charge")


def overload(stage: Stage, workshop: Workshop) -> None:
    stage.title("4 of 4: more orders than a kitchen can cook")
    stage.say(f"It cooks {Kitchen.CAPACITY} orders a second, in turn, even for customers who have "
              f"left. {Crowd.RATE} come each second, and wait {Crowd.PATIENCE} s. Two such "
              "kitchens open, and one has the proxy in front, with no limit set:")
    listen = free_address()
    command = (f"respite proxy --listen {listen} --to {Kitchen(workshop).url} \\\n"
               f"--timeout.attempt {Crowd.PATIENCE}s")
    stage.show(command + " &")
    workshop.spawn(["sh", "-c", f"exec {command}"], workshop.log)
    wait_for_listener(listen)
    direct, proxied = Crowd(Kitchen(workshop).url), Crowd(f"http://{listen}")

    print()
    stage.line(paint(DIM, f"{'orders served':15}{'direct':>10}{'Respite':>10}"))
    for second in range(Crowd.SECONDS):
        stage.line(f"{f'second {second + 1}':15}{direct.served(second):10}"
                   f"{proxied.served(second):10}")
    last = Crowd.SECONDS - 1
    expect(proxied.served(last) > direct.served(last), "Respite to go on serving")
    stage.verdict(GREEN, "Respite found the kitchen's pace, and refused the rest at once")


def farewell(stage: Stage, _: Workshop) -> None:
    stage.title("Next")
    print()
    for where, what in (("build/bin/respite --help", "every command"),
                        ("build/bin/respite sim storm", "a retry storm, with and without Respite"),
                        ("examples/payments/charges.c", "exactly once, in a service of your own"),
                        ("README.md", "the C API, and the manual")):
        stage.line(paint(BOLD, f"{where:30}") + what)
    print()
