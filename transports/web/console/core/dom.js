/**
 * Describes elements, and brings the page in line with a description.
 *
 * Nothing here parses markup: whatever is not a Tag becomes a text node.
 */

/**
 * @typedef {Tag | string | number | null | undefined | boolean | Child[]} Child
 * @typedef {Record<string, any>} Props Attributes and `on…` handlers, and also: `key`, which tells
 *   siblings apart; `style`, an object; `mount`, called with the new element; and `flash`, which
 *   lights the element up when it changes, or when the element joins a list.
 */

const SVG = "http://www.w3.org/2000/svg";
const calm = matchMedia("(prefers-reduced-motion: reduce)");

/** @type {WeakMap<Element, Animation>} */
const flashes = new WeakMap();

export class Tag {
  /** @type {any} */
  element = null;

  /**
   * @param {string} name Empty for a text.
   * @param {Props} props
   * @param {Tag[]} children
   */
  constructor(name, props, children) {
    this.name = name;
    this.props = props;
    this.children = children;
  }
}

/** @type {(name: string, props: Props | null, ...children: Child[]) => Tag} */
export function h(name, props, ...children) {
  return new Tag(name, props ?? {}, gather(children, []));
}

/**
 * An absent child keeps its place, so that its siblings keep their elements and their focus.
 * @type {(children: Child[], tags: Tag[]) => Tag[]}
 */
function gather(children, tags) {
  for (const child of children) {
    if (child instanceof Tag) tags.push(child);
    else if (Array.isArray(child)) gather(child, tags);
    else tags.push(new Tag("", { text: child == null || child === false ? "" : `${child}` }, []));
  }
  return tags;
}

/** @type {(className: string, ...children: Child[]) => Tag} */
export const div = (className, ...children) => h("div", { class: className }, children);

/** @type {(className: string, ...children: Child[]) => Tag} */
export const span = (className, ...children) => h("span", { class: className }, children);

/** @type {(parent: Element, before: Tag[], after: Tag[]) => void} */
export function patch(parent, before, after) {
  /** @type {(() => void)[]} */
  const afterwards = [];
  patchChildren(parent, before, after, afterwards);
  for (const finish of afterwards) finish();
}

/** @type {(parent: Element, before: Tag[], after: Tag[], afterwards: (() => void)[]) => void} */
function patchChildren(parent, before, after, afterwards) {
  if (before.length === after.length && after.every((tag, at) => isSame(tag, before[at]))) {
    // The usual case, and several times as quick.
    return after.forEach((tag, at) => {
      tag.element = before[at].element;
      update(tag, before[at], afterwards);
    });
  }
  const unused = new Map(identities(before).map((identity, at) => [identity, before[at]]));
  const matches = identities(after).map((identity) => {
    const old = unused.get(identity);
    unused.delete(identity);
    return old;
  });
  for (const old of unused.values()) old.element.remove();
  const grows = matches.filter(Boolean).length * 2 >= after.length; // and is not another list
  let next = parent.firstChild;
  after.forEach((tag, at) => {
    const old = matches[at];
    tag.element = old?.element ?? create(tag, parent);
    update(tag, old, afterwards);
    if (!old && grows && tag.props.flash) afterwards.push(() => flash(tag.element));
    if (tag.element === next) next = tag.element.nextSibling;
    else parent.insertBefore(tag.element, next);
  });
}

/** @type {(one: Tag, other: Tag) => boolean} */
const isSame = (one, other) => one.name === other.name && one.props.key === other.props.key;

/** A tag's key, or else its place among the keyless of its name. @param {Tag[]} tags */
function identities(tags) {
  /** @type {Map<string, number>} */
  const seen = new Map();
  return tags.map(({ name, props }) => {
    const kind = `${name} ${props.key ?? ""}`;
    seen.set(kind, (seen.get(kind) ?? 0) + 1);
    return `${seen.get(kind)} ${kind}`;
  });
}

/** @type {(tag: Tag, parent: Element) => Node} */
function create({ name }, parent) {
  if (!name) return document.createTextNode("");
  const drawn = name === "svg" || parent.namespaceURI === SVG;
  return drawn ? document.createElementNS(SVG, name) : document.createElement(name);
}

/** @type {(tag: Tag, old: Tag | undefined, afterwards: (() => void)[]) => void} */
function update({ name, element, props, children }, old, afterwards) {
  const had = old?.props ?? {};
  if (!name) return void (props.text === had.text || (element.data = props.text));
  patchChildren(element, old?.children ?? [], children, afterwards); // options before a value
  for (const prop in had) if (!(prop in props)) props[prop] = undefined;
  for (const prop in props) {
    const value = props[prop];
    if (value === had[prop] || prop === "key") continue;
    if (prop === "mount") old || afterwards.push(() => value?.(element));
    else if (prop === "flash") old && flash(element);
    else if (prop === "style") restyle(element.style, { ...had.style, ...value }, value ?? {});
    else if (prop.startsWith("on")) element[prop] = value ?? null;
    else if (prop === "value") element.value === `${value}` || (element.value = value ?? "");
    else if (prop === "checked") element.checked = value;
    else if (value == null || (value === false && !prop.startsWith("aria-")))
      element.removeAttribute(prop);
    else element.setAttribute(prop, value);
  }
  if (name === "option") element.setAttribute("value", props.value);
}

/** @type {(style: CSSStyleDeclaration, names: object, wanted: Record<string, any>) => void} */
function restyle(style, names, wanted) {
  for (const name in names) style.setProperty(name, wanted[name] ?? null);
}

/** @param {Element} element */
function flash(element) {
  if (calm.matches) return;
  flashes.get(element)?.cancel();
  const fade = { duration: 1200, easing: "steps(12)" }; // each step is a repaint
  flashes.set(element, element.animate({ backgroundColor: "var(--flash)", offset: 0 }, fade));
}
