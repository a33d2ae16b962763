// The pages work as plain links and forms. This adds keys, progress and the step slider.
"use strict";

const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const pause = milliseconds => new Promise(resolve => setTimeout(resolve, milliseconds));
const parsed = html => new DOMParser().parseFromString(html, "text/html");
const whereIn = url => new URL(url).searchParams.get("where") ?? "";

function remember(name, value) {
  const url = new URL(location);
  value ? url.searchParams.set(name, value) : url.searchParams.delete(name);
  history.replaceState(null, "", url);
}

function onKey(event) {
  const {key, target} = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (target.matches("input:not([type=checkbox], [type=range])")) {
    if (key === "Escape") target.blur();
    return;
  }
  if (key.startsWith("Arrow") && (event.shiftKey || target.matches("audio, [type=range]"))) return;
  if (key === "j" || key === "k") {
    const links = all(".open"), at = links.indexOf(target);
    const next = links[at < 0 ? 0 : at + (key === "j" ? 1 : -1)];
    next?.focus({preventScroll: true});
    next?.closest(".card, tr").scrollIntoView({block: "nearest"});
  }
  const control = all("[data-key]").find(each => each.dataset.key === key);
  if (!control) return;
  event.preventDefault();
  if (control.matches("input:not([type])")) {
    control.focus();
    control.select();
  } else control.click();
}

function onClick(event) {
  const link = event.target.closest("a");
  if (link?.closest("#summary") && event.shiftKey && whereIn(location) && whereIn(link.href)) {
    event.preventDefault();
    const url = new URL(link.href);
    url.searchParams.set("where", `(${whereIn(location)}) AND (${whereIn(url)})`);
    location = url;
  } else if (!event.target.closest("a, audio, summary") && getSelection().isCollapsed) {
    event.target.closest(".card, tr")?.querySelector(".open")?.click();
  }
}

async function followScan() {
  for (let form; (form = one("[data-progress]")); ) {
    await pause(300);
    const scan = await (await fetch(form.dataset.progress)).json();
    if (scan.state !== "running" || scan.count >= (+form.dataset.enough || Infinity)) {
      const page = parsed(await (await fetch(location)).text());
      if (one("#error", page)) return location.reload();
      one("#results").replaceWith(one("#results", page));
      one(".tabs").replaceWith(one(".tabs", page));
    } else {
      if (scan.progress !== null) one("progress", form).value = scan.progress;
      const found = whereIn(location) && scan.count ? `, ${scan.count.toLocaleString("en")} found` : "";
      one("[role=status]", form).textContent = `${scan.read.toLocaleString("en")} read${found}`;
    }
  }
}

async function loadSummary(aside) {
  let response;
  do response = await fetch(aside.dataset.url); while (response.status === 202);
  const page = parsed(await response.text());
  aside.replaceChildren(...(response.ok ? page.body.childNodes : all("[role=alert]", page)));
  for (const link of all("a", aside)) {
    if (whereIn(link.href) === whereIn(location)) link.ariaCurrent = "true";
  }
  // A click on a bar loads another page, on which the same bar should be in view.
  aside.scrollTop = sessionStorage.summaryScroll ?? 0;
  aside.onscroll = () => sessionStorage.summaryScroll = aside.scrollTop;
}

function connectCharts(button) {
  button.ariaPressed = sessionStorage.charts ?? "true";
  button.onclick = () => sessionStorage.charts = button.ariaPressed = button.ariaPressed !== "true";
}

function connectSwitches(switches) {
  const hidden = (new URL(location).searchParams.get("hide") ?? sessionStorage.hide ?? "").split(",");
  for (const box of switches) {
    box.checked = !hidden.includes(box.name);
    box.onchange = () => {
      sessionStorage.hide = switches.filter(each => !each.checked).map(each => each.name);
      remember("hide", sessionStorage.hide);
    };
  }
}

function connectTimeline(timeline) {
  const slider = one("[type=range]", timeline), button = one(".slider button", timeline);
  let shown = slider.value, loading = null, isPlaying = false;

  // One request at a time, always for the latest step, however fast the slider moves.
  async function load() {
    while (shown !== slider.value) {
      const step = slider.value;
      const page = parsed(await (await fetch(`${timeline.dataset.url}&step=${step}`)).text());
      const content = document.adoptNode(page.body);
      await Promise.allSettled(all("img", content).map(image => image.decode()));
      one(".step", timeline).replaceChildren(...content.childNodes);
      shown = step;
    }
  }

  function show(step) {
    slider.value = step;
    one("output", timeline).value = slider.value;
    timeline.style.setProperty("--at", slider.value / slider.max);
    return loading ??= load().finally(() => loading = null);
  }

  slider.oninput = () => show(slider.value);
  slider.onchange = () => remember("step", +slider.value);
  button.onclick = async () => {
    isPlaying = !isPlaying;
    button.textContent = isPlaying ? "Pause" : "Play";
    if (isPlaying && slider.value === slider.max) await Promise.all([show(0), pause(100)]);
    while (isPlaying && slider.value !== slider.max) {
      await Promise.all([show(+slider.value + 1), pause(100)]);
    }
    isPlaying = false;
    button.textContent = "Play";
    slider.onchange();
  };
  for (const area of all(".area", timeline)) {
    area.onpointerdown = area.onpointermove = event => {
      if (event.buttons) show(Math.round(event.offsetX / area.clientWidth * slider.max));
    };
    area.onpointerup = slider.onchange;
  }
}

addEventListener("keydown", onKey);
addEventListener("click", onClick);
followScan();
all("#summary").forEach(loadSummary);
all("#charts").forEach(connectCharts);
all(".timeline").forEach(connectTimeline);
connectSwitches(all(".switches input"));
