// Images, masks over their image, depth and clouds. Each is asked for when it comes into view.
"use strict";

function gallery(run, pictures) {
  return (
    pictures.length > 0 &&
    h(
      "div.gallery",
      paged(pictures, (picture) => thumbnail(run, picture), 12),
    )
  );
}

function thumbnail(run, shown) {
  const enlarge = () => showDialog(shown.label, enlarged(run, shown));
  const frame = h("div.frame");
  const title = button(shown.label, `Enlarge ${shown.label}`, enlarge, { class: "plain" });
  const caption = h("figcaption", title);
  const figure = h("figure", { "data-kind": shown.kind }, frame, caption);
  const watcher = new IntersectionObserver(async (changes) => {
    if (!changes.some((change) => change.isIntersecting)) return;
    watcher.disconnect();
    const { drawing, legend } = await drawn(run, shown, shown.over?.[0], { onclick: enlarge });
    fill(frame, drawing);
    fill(caption, title, legend);
  });
  watcher.observe(figure);
  return figure;
}

function enlarged(run, shown) {
  const figure = h("figure.large");
  const showNumbers = async () => {
    const { rows, note, fault } = await fetchPicture(run, `numbers/${shown.key}`);
    // A saved page holds only the numbers of a table's first rows.
    const held = fault && (await pictureOf(run, shown));
    const table = (rows || held.rows) && numberTable(rows ?? held.rows, 200);
    fill(figure, table, h("figcaption", table ? (note ?? held.note) : fault));
  };
  const show = async (backdrop) => {
    if ((await pictureOf(run, shown)).rows) return showNumbers();
    const { drawing, legend } = await drawn(run, shown, backdrop, { large: true });
    fill(figure, h("div.frame", drawing), h("figcaption", legend));
    figure.querySelector("canvas")?.focus();
  };
  show(shown.over?.[0]);
  const choices = (shown.over ?? []).map((backdrop) => button(`Over ${backdrop.label}`, null, () => show(backdrop)));
  const toggle = button("Show or hide the mask", null, () => figure.classList.toggle("bare"));
  return [
    figure,
    h(
      "div.choices",
      choices,
      choices.length > 0 ? [button("Alone", null, () => show()), toggle] : button("Picture", null, () => show()),
      shown.kind !== "bytes" && button("Numbers", null, showNumbers),
    ),
  ];
}

/** A run in progress may not have written it yet. */
async function fetchPicture(run, question, triesLeft = 20) {
  const picture = await ask(`${run.id}/${question}`).catch((fault) => ({ fault: fault.message }));
  if (picture.image)
    return { ...picture, image: URL.createObjectURL(new Blob([bytesOf(picture.image)], { type: picture.type })) };
  if (!picture.missing || run.state !== "running" || SAVED || !triesLeft) return picture;
  await new Promise((resume) => setTimeout(resume, 250));
  return fetchPicture(run, question, triesLeft - 1);
}

const MOST_KEPT_PICTURES = 64;
const keptPictures = new Map();

/** Neighbouring visits show the same frames, so the latest are kept. */
async function pictureOf(run, { key }) {
  const name = `${run.id} ${run.started_at} ${key}`;
  const picture = keptPictures.get(name) ?? fetchPicture(run, `picture/${key}`);
  keptPictures.delete(name);
  keptPictures.set(name, picture);
  if (keptPictures.size > MOST_KEPT_PICTURES) {
    const [oldest, dropped] = keptPictures.entries().next().value;
    keptPictures.delete(oldest);
    dropped.then(({ image }) => image && setTimeout(() => URL.revokeObjectURL(image), 1000));
  }
  if ((await picture).fault) keptPictures.delete(name);
  return picture;
}

async function drawn(run, shown, backdrop, { large, onclick }) {
  const [picture, under] = await Promise.all([shown, backdrop].map((each) => each && pictureOf(run, each)));
  if (picture.fault) return { drawing: h("p.fault", picture.fault) };
  const isOver = picture.overlay && under?.image;
  const guess = shown.over?.length > 1 ? ` (1 of ${shown.over.length} that fit)` : "";
  const extent = (axis) =>
    `${"xyz"[axis]} ${picture.bounds.map((corner) => cutDigits(String(corner[axis]), 3)).join(" to ")}`;
  const legend = [
    h("span", picture.note, isOver && `, over ${backdrop.label}${guess}`),
    picture.range && colourScale(picture.range, picture.points ? "z" : ""),
    large && picture.bounds && h("span", `${[0, 1, 2].map(extent).join(", ")}. Drag to turn, scroll to zoom.`),
  ];
  if (picture.points) return { legend, drawing: cloudCanvas(picture, { large, onclick }) };
  if (picture.rows) return { legend, drawing: h("div.preview", { onclick }, numberTable(picture.rows.slice(0, 12))) };
  if (picture.text) return { legend, drawing: h("pre", { onclick }, picture.text) };
  const drawing = [
    isOver && h("img.backdrop", { src: under.image, alt: backdrop.label }),
    h("img", { src: picture.image, alt: shown.label, class: isOver && "overlay", onclick }),
  ];
  return { legend, drawing };
}

function colourScale([low, high], name) {
  const end = (value) => (Math.abs(value) < 100 ? rounded(value) : value.toFixed(0));
  return h("span.scale", `${name} ${end(low)}`, h("i"), end(high));
}
