export const palette = await (await fetch(new URL("palette.json", import.meta.url))).json();

export function channels(hex) {
  return [1, 3, 5].map((start) => parseInt(hex.slice(start, start + 2), 16));
}

export function rgba(hex, opacity) {
  return `rgb(${channels(hex).join(" ")} / ${opacity})`;
}

// The colour a share `t` of the way along a list of stops.
export function ramp(stops, t, opacity = 1) {
  const place = Math.min(Math.max(t, 0), 1) * (stops.length - 1);
  const index = Math.min(Math.floor(place), stops.length - 2);
  const [from, to] = [stops[index], stops[index + 1]].map(channels);
  const mixed = from.map((value, c) => Math.round(value + (to[c] - value) * (place - index)));
  return `rgb(${mixed.join(" ")} / ${opacity})`;
}
