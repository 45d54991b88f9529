interface Entry {
  amount: number;
}

class Ledger {
  private total = 0;

  post(entry: Entry): void {
    let x = entry.amount;
    for (let i = 0; i < 1e6; i++) x = (x * 31 + i) | 0; // the hot line
    this.total ^= x;
  }
}

declare const process: { cpuUsage(): { user: number } };

function audit(ledger: Ledger): void {
  const until = process.cpuUsage().user + 6e5;
  while (process.cpuUsage().user < until) ledger.post({ amount: 7 });
}

audit(new Ledger());
