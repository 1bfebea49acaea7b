// Building the page. Strings only ever become text nodes, so a name is never markup.

export const $ = (id) => document.getElementById(id);

export function make(tag, properties = {}, ...children) {
  const { style = {}, ...others } = properties;
  const element = Object.assign(document.createElement(tag), others);
  Object.assign(element.style, style);
  element.append(...children.filter(Boolean));
  return element;
}

export const percent = (fraction) => `${100 * fraction}%`;
export const counted = (count, one, many = `${one}s`) => `${count} ${count === 1 ? one : many}`;
export const when = (time) =>
  new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
