"use strict";
// The graph, on a canvas. Only what is in view is drawn.

const CELL = { width: 164, height: 62 };
const BOX = { width: 150, height: 38 };

class GraphView {
  constructor(canvas, strip, nodes, onPick) {
    Object.assign(this, { canvas, strip, onPick, selected: null, matches: null });
    this.nodes = nodes.filter((node) => node.y !== undefined);
    this.height = this.nodes.reduce((most, node) => Math.max(most, node.y), 0) + CELL.height;
    // The point of the graph that lies in the middle of the canvas.
    this.centre = { x: 0, y: canvas.clientHeight / 2 - CELL.height };
    this.zoom = 1;
    this.listen();
    new ResizeObserver(() => this.draw()).observe(canvas);
  }

  show(node) {
    this.selected = node;
    if (node.y !== undefined) {
      this.centre = { x: node.x, y: node.y };
      this.zoom = Math.max(this.zoom, 0.7);
    }
    this.draw();
  }

  highlight(nodes) {
    this.matches = nodes && new Set(nodes);
    this.draw();
  }

  listen() {
    const { canvas, strip } = this;
    let travelled = 0;
    canvas.onpointerdown = (event) => {
      travelled = 0;
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      if (!event.buttons) return;
      travelled += Math.abs(event.movementX) + Math.abs(event.movementY);
      this.move(-event.movementX, -event.movementY);
    };
    canvas.onclick = (event) => travelled < 4 && this.pick(event);
    canvas.onwheel = (event) => {
      event.preventDefault();
      if (event.ctrlKey || event.metaKey) this.scale(Math.exp(-event.deltaY / 300));
      else this.move(event.deltaX, event.deltaY);
    };
    canvas.onkeydown = ({ key }) => {
      const step = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
      if (key in step) this.move(step[key][0] * 80, step[key][1] * 80);
      else if ("+=-".includes(key)) this.scale(key === "-" ? 0.8 : 1.25);
    };
    strip.onpointerdown = strip.onpointermove = (event) => {
      if (!event.buttons) return;
      this.centre = { x: 0, y: (event.offsetY / strip.clientHeight) * this.height };
      this.draw();
    };
  }

  move(right, down) {
    this.centre.x += right / this.zoom;
    this.centre.y = Math.min(Math.max(this.centre.y + down / this.zoom, 0), this.height);
    this.draw();
  }

  scale(factor) {
    this.zoom = Math.min(Math.max(this.zoom * factor, 0.03), 2.5);
    this.draw();
  }

  pick(event) {
    const x = this.centre.x + (event.offsetX - this.canvas.clientWidth / 2) / this.zoom;
    const y = this.centre.y + (event.offsetY - this.canvas.clientHeight / 2) / this.zoom;
    const node = this.nodes.find(
      (n) => Math.abs(n.x - x) < BOX.width / 2 && Math.abs(n.y - y) < BOX.height / 2,
    );
    if (!node) return;
    this.selected = node;
    this.onPick(node);
    this.draw();
  }

  draw() {
    const pen = cleared(this.canvas);
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const reach = height / 2 / this.zoom;
    const top = this.centre.y - reach - CELL.height;
    const bottom = this.centre.y + reach + CELL.height;
    pen.translate(width / 2, height / 2);
    pen.scale(this.zoom, this.zoom);
    pen.translate(-this.centre.x, -this.centre.y);
    const inView = (node) => node.y > top && node.y < bottom;
    for (const node of this.nodes) {
      for (const source of node.sources) {
        // Edges that only pass by would bury those that matter here.
        if (inView(node) || inView(source)) this.drawEdge(pen, source, node);
      }
    }
    pen.setLineDash([]);
    for (const node of this.nodes.filter(inView)) this.drawNode(pen, node);
    this.drawStrip(reach);
  }

  drawEdge(pen, from, to) {
    const isSelected = from === this.selected || to === this.selected;
    const crosses = from.partition !== to.partition;
    const start = from.y + BOX.height / 2;
    const end = to.y - BOX.height / 2;
    // A long edge swings out, so that it does not hide behind the nodes between its ends.
    const isLong = to.y - from.y > CELL.height * 1.5;
    const swing = isLong && Math.abs(from.x - to.x) < BOX.width ? BOX.width * 0.9 : 0;
    const bend = Math.min((end - start) / 2, CELL.height);
    pen.strokeStyle = isSelected ? "#0550ae" : crosses ? "#bc4c00" : "#8c959f";
    pen.lineWidth = isSelected ? 2.5 : 1.2;
    // A mask that every layer reads would otherwise draw a thick bundle across the page.
    const isFar = end - start > CELL.height * 20;
    pen.globalAlpha = isFar && !isSelected ? 0.12 : 1;
    pen.setLineDash(crosses && !isFar ? [5, 3] : []);
    pen.beginPath();
    pen.moveTo(from.x, start);
    pen.bezierCurveTo(from.x + swing, start + bend, to.x + swing, end - bend, to.x, end);
    pen.stroke();
  }

  drawNode(pen, node) {
    const isSelected = node === this.selected;
    pen.beginPath();
    pen.roundRect(node.x - BOX.width / 2, node.y - BOX.height / 2, BOX.width, BOX.height, 6);
    pen.globalAlpha = 1;
    pen.fillStyle = "#fff";
    pen.fill();
    pen.globalAlpha = this.matches && !this.matches.has(node) && !isSelected ? 0.35 : 1;
    pen.fillStyle = node.colour;
    pen.fill();
    pen.strokeStyle = isSelected ? "#0550ae" : "#57606a";
    pen.lineWidth = isSelected ? 3 : 1;
    pen.stroke();
    if (this.zoom > 0.35) {
      const name = node.name.length > 24 ? "\u2026" + node.name.slice(-23) : node.name;
      pen.fillStyle = "#1c2128";
      pen.textAlign = "center";
      pen.font = "600 13px system-ui, sans-serif";
      pen.fillText(node.op_type.slice(0, 40), node.x, node.y - 2, BOX.width - 10);
      pen.font = "10px system-ui, sans-serif";
      pen.fillText(name, node.x, node.y + 12, BOX.width - 10);
    }
    pen.globalAlpha = 1;
  }

  // The whole graph from top to bottom. Each provider has a lane, so a lone node stays visible.
  drawStrip(reach) {
    const pen = cleared(this.strip);
    const { clientWidth: width, clientHeight: height } = this.strip;
    const scale = height / this.height;
    const lanes = [...new Set(this.nodes.map((node) => node.colour))];
    const lane = (width - 10) / lanes.length;
    const thickness = Math.max(2, BOX.height * scale);
    for (const node of this.nodes) {
      pen.fillStyle = node.colour;
      pen.fillRect(lanes.indexOf(node.colour) * lane, node.y * scale, lane - 1, thickness);
      pen.fillStyle = "#1c2128";
      if (this.matches?.has(node)) pen.fillRect(width - 8, node.y * scale, 8, 2);
    }
    pen.strokeStyle = "#0550ae";
    pen.lineWidth = 2;
    pen.strokeRect(1, (this.centre.y - reach) * scale, width - 2, Math.max(3, 2 * reach * scale));
  }
}

function cleared(canvas) {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  return pen;
}
