# Prometheus rules. docs/operate/monitoring.md says what to do for each.
groups:
  - name: hookonce
    rules:
      - alert: HookonceDeadLetters
        expr: max by (consumer) (hookonce_held{state="dead"}) > 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.consumer }} has {{ $value }} dead letters"
      - alert: HookonceTrouble
        expr: max by (kind) (hookonce_troubles{kind!="dead"}) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The console's overview shows trouble of the kind {{ $labels.kind }}"
      - alert: HookonceConsoleAbsent
        expr: absent(hookonce_troubles)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No console is watching, so other alerts cannot fire
      - alert: HookonceNotReady
        expr: hookonce_ready == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.role }} on {{ $labels.instance }} cannot work; its /readyz says why"
      - alert: HookonceRefusing
        expr: sum by (source) (rate(hookonce_requests_total{status="503"}[2m])) > 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: "Ingest is answering {{ $labels.source }} with 503"
      - alert: HookonceSignaturesFailing
        expr: >-
          sum by (source) (rate(hookonce_requests_total{status="401"}[10m]))
          / sum by (source) (rate(hookonce_requests_total[10m])) > 0.5
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Most requests for {{ $labels.source }} fail verification"
      - alert: HookonceFallingBehind
        expr: histogram_quantile(0.5, sum by (consumer, le) (rate(hookonce_delay_seconds_bucket[5m]))) > 60
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.consumer }} applies events more than a minute after they arrive"
