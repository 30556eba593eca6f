// Verdicts: kept in the browser, and saved as the table that `pathlung batch` reads.
const storeKey = item => `pathlung ${location.pathname} ${item.case}`;

function restoreVerdict(item) {
  let kept = null;
  try { kept = JSON.parse(localStorage.getItem(storeKey(item))); } catch { /* storage is off */ }
  // A verdict is on one mask. A call to correct it stays.
  if (kept && (kept.mask_id === item.mask_id || kept.verdict === "correct")) Object.assign(item, {verdict: kept.verdict, note: kept.note});
}

function keepVerdict(item) {
  try {
    localStorage.setItem(storeKey(item), JSON.stringify({verdict: item.verdict, note: item.note, mask_id: item.mask_id}));
  } catch {
    onbeforeunload = () => true;
  }
}

function saveVerdicts() {
  // A spreadsheet must not run a name or a note as a formula.
  const cell = text => `"${(text || "").replace(/^[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"`;
  const rows = data.cases.filter(item => item.mask_id).map(item => [item.case, item.verdict, item.note, item.mask_id].map(cell).join());
  const file = new Blob(["\ufeffcase,verdict,note,mask_id\n", rows.join("\n"), "\n"], {type: "text/csv"});
  Object.assign(document.createElement("a"), {href: URL.createObjectURL(file), download: "verdicts.csv"}).click();
}
