// Whatever comes from a user or a task enters the page as text, never as markup.

const MOST_TASKS_SHOWN = 8;
const VERDICTS = {
  unknown_question: "No task answers this",
  ambiguous: "Several tasks fit",
  unfamiliar: "An unfamiliar image",
  error: "No answer",
};
const MATCHES = { name: "its name", registered: "a registered wording", inferred: "an inferred wording" };

const the = (id) => document.getElementById(id);
let tasks = [];
let image = null;
let picked = null; // a task's name, which also reaches a task that no prompt does
let latest = 0; // an answer that arrives after the image or the question changed is dropped

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

async function call(path, options) {
  // An address that holds a user and password cannot be fetched from.
  const response = await fetch(new URL(path, location.origin + location.pathname), options);
  const body = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(body.detail ?? `The server replied ${response.status}.`);
  return body;
}

function warn(text) {
  the("notice").textContent = text;
  the("notice").hidden = !text;
}

function clearAnswer(text = "Choose an image and a question.") {
  the("waiting").textContent = text;
  the("waiting").hidden = false;
  the("answer").hidden = true;
  warn("");
  return ++latest;
}

async function loadTasks() {
  ({ tasks } = await call("v1/tasks"));
  showTasks();
}

function showTasks() {
  const words = picked ? [] : the("question").value.toLowerCase().split(/\s+/);
  const hits = (task) => words.filter((word) => `${task.task} ${task.prompt}`.toLowerCase().includes(word)).length;
  const long = tasks.length > MOST_TASKS_SHOWN;
  const first = (a, b) => (b.task === picked) - (a.task === picked) || hits(b) - hits(a);
  const shown = long ? tasks.toSorted(first).slice(0, MOST_TASKS_SHOWN) : tasks;
  the("tasks").replaceChildren(
    ...shown.map((task) =>
      element(
        "button",
        { type: "button", ariaPressed: String(task.task === picked), onclick: () => pick(task) },
        element("span", {}, task.prompt),
        element("span", { className: "muted small" }, `${task.task} · ${task.input}`),
      ),
    ),
  );
  const none = tasks.length ? "" : "No task is live yet. Add one with pathcamp onboard.";
  the("more").textContent = long ? `${tasks.length - shown.length} more tasks: type to find them.` : none;
}

function pick(task) {
  picked = task.task;
  the("question").value = task.prompt;
  showTasks();
  ask();
}

function choose(file) {
  if (!file) return;
  image = file;
  URL.revokeObjectURL(the("preview").src);
  the("preview").src = URL.createObjectURL(file);
  the("chosen").textContent = file.name;
  ask();
}

async function ask() {
  const question = the("question").value.trim();
  if (!image || !question) return clearAnswer();
  const turn = clearAnswer("Asking…");
  const body = new FormData();
  body.append("file", image, "image");
  body.append(picked ? "task" : "prompt", picked ?? question);
  try {
    const [answer] = (await call("v1/predict", { method: "POST", body })).answers;
    if (answer.task && !taskOf(answer)) await loadTasks();
    if (turn === latest) showAnswer(answer);
  } catch (error) {
    if (turn !== latest) return;
    clearAnswer();
    warn(error.message);
  }
}

const taskOf = (answer) => tasks.find((task) => task.task === answer.task && task.version === answer.version);

function showAnswer(answer) {
  const task = taskOf(answer);
  const wordsOf = (label) => task?.texts[task.labels.indexOf(label)] ?? label;
  Object.assign(the("status"), { className: `badge ${answer.status}`, textContent: answer.status.replace("_", " ") });
  the("text").textContent = answer.text ?? VERDICTS[answer.status];
  the("detail").textContent = answer.detail ?? "";
  const ranked = Object.entries(answer.probabilities ?? {}).sort((a, b) => b[1] - a[1]);
  the("probabilities").replaceChildren(
    ...ranked.map(([label, value]) =>
      element(
        "tr",
        {},
        element("th", {}, wordsOf(label)),
        element("td", {}, element("meter", { value })),
        element("td", { className: "number" }, `${(100 * value).toFixed(1)}%`),
      ),
    ),
  );
  const facts = {
    Label: answer.label,
    "Not ruled out": answer.prediction_set?.map(wordsOf).join(", "),
    Task: answer.task && `${answer.task}@${answer.version}`,
    "Its question": answer.prompt,
    "Reached by": MATCHES[answer.match],
  };
  const known = Object.entries(facts).filter(([, value]) => value);
  the("facts").replaceChildren(...known.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
  the("waiting").hidden = true;
  the("answer").hidden = false;
}

the("file").onchange = () => choose(the("file").files[0]);
// Most browsers cannot show a TIFF, and none a feature file, which the server still reads.
the("preview").onload = the("preview").onerror = (event) => (the("preview").hidden = event.type === "error");
the("question").oninput = () => {
  picked = null;
  clearAnswer();
  showTasks();
};
the("form").onsubmit = (event) => {
  event.preventDefault();
  ask();
  if (!image) warn("Choose an image first.");
};
document.ondragover = document.ondragleave = document.ondrop = (event) => {
  event.preventDefault();
  the("drop").classList.toggle("over", event.type === "dragover");
  if (event.type === "drop") choose(event.dataTransfer.files[0]);
};
window.onfocus = () => loadTasks().catch((error) => warn(error.message));
window.onfocus();
