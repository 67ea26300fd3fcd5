// Creates and patches DOM nodes. Strings become only text nodes or attribute values, so they cannot inject markup.

/**
 * Creates an HTML element: `createElement("a.button", { href: "/" }, "Home")`. An attribute whose value is `false`
 * or `undefined` is omitted.
 * @template {string} Selector
 * @param {Selector} selector
 * @param {...(Attributes | Child)} parts
 * @returns {ElementOf<Selector>}
 */
export function createElement(selector, ...parts) {
  return /** @type {ElementOf<Selector>} */ (buildElement("http://www.w3.org/1999/xhtml", selector, parts));
}

/**
 * Creates an SVG element from `selector` (a tag and classes) and `parts` (attributes and children).
 * @param {string} selector
 * @param {...(Attributes | Child)} parts
 */
export function createSvgElement(selector, ...parts) {
  return buildElement("http://www.w3.org/2000/svg", selector, parts);
}

/**
 * Updates the children of `parent` in place to match `content`, which preserves focus, selection and scroll position.
 * Siblings are matched by `data-key`, or else by index. `content` must not contain forms, whose state is not patched.
 * @param {Element} parent
 * @param {...Child} content
 */
export function patchChildren(parent, ...content) {
  const newNodes = flattenChildren(content);
  const newKeys = new Set(newNodes.map(getNodeKey));
  const oldNodesByKey = new Map();
  for (const oldNode of [...parent.children].filter(getNodeKey)) {
    if (newKeys.has(getNodeKey(oldNode))) oldNodesByKey.set(getNodeKey(oldNode), oldNode);
    else oldNode.remove();
  }
  let cursor = parent.firstChild;
  for (const node of newNodes) {
    const oldNode = getNodeKey(node) ? oldNodesByKey.get(getNodeKey(node)) : cursor && !getNodeKey(cursor) && cursor;
    const patchedNode = oldNode && oldNode.nodeName === node.nodeName ? patchNode(oldNode, node) : node;
    oldNodesByKey.delete(getNodeKey(node));
    if (patchedNode === cursor) cursor = patchedNode.nextSibling;
    else parent.insertBefore(patchedNode, cursor);
  }
  while (cursor?.nextSibling) cursor.nextSibling.remove();
  cursor?.remove();
}

/**
 * @param {ChildNode} oldNode
 * @param {Node} node
 */
function patchNode(oldNode, node) {
  if (!(oldNode instanceof Element && node instanceof Element)) {
    if (oldNode.nodeValue !== node.nodeValue) oldNode.nodeValue = node.nodeValue;
    return oldNode;
  }
  // `open` and `aria-disabled` reflect user interaction rather than data, so they are preserved.
  const names = [...oldNode.getAttributeNames(), ...node.getAttributeNames()];
  for (const name of names.filter((name) => name !== "open" && name !== "aria-disabled")) {
    const value = node.getAttribute(name);
    if (value === null) oldNode.removeAttribute(name);
    else if (value !== oldNode.getAttribute(name)) oldNode.setAttribute(name, value);
  }
  if (oldNode instanceof HTMLElement && node instanceof HTMLElement) oldNode.onclick = node.onclick;
  patchChildren(oldNode, ...node.childNodes);
  return oldNode;
}

/**
 * @param {string} namespace
 * @param {string} selector
 * @param {(Attributes | Child)[]} parts
 */
function buildElement(namespace, selector, parts) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElementNS(namespace, tag);
  if (classes.length > 0) element.classList.add(...classes);
  for (const part of parts) {
    if (!part || typeof part === "string" || part instanceof Node || Array.isArray(part)) {
      element.append(...flattenChildren([part]));
      continue;
    }
    for (const [name, value] of Object.entries(part)) {
      if (typeof value === "function") Object.assign(element, { [name]: value });
      else if (value !== false && value !== undefined) element.setAttribute(name, value === true ? "" : String(value));
    }
  }
  return element;
}

/**
 * @param {Child[]} content
 * @returns {Node[]}
 */
function flattenChildren(content) {
  return content.flatMap((child) => {
    if (Array.isArray(child)) return flattenChildren(child);
    return child ? [typeof child === "string" ? document.createTextNode(child) : child] : [];
  });
}

/** @param {Node} node */
function getNodeKey(node) {
  return node instanceof Element ? node.getAttribute("data-key") : null;
}
