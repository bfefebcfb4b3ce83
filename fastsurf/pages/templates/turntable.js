// Draws the canvas's mesh, which lies in the unit sphere and faces +z, and turns it about its own up.
(() => {
  const canvas = document.getElementById("mesh"), coloured = document.getElementById("coloured");
  const gl = canvas.getContext("webgl2", { preserveDrawingBuffer: true });
  if (!gl) return void (document.getElementById("hint").textContent = "This browser has no WebGL 2, so open mesh.ply instead.");

  const program = gl.createProgram();
  const compile = (kind, source) => {
    const shader = gl.createShader(kind);
    gl.shaderSource(shader, "#version 300 es\nprecision highp float;\n" + source);
    gl.compileShader(shader);
    gl.attachShader(program, shader);
  };
  compile(gl.VERTEX_SHADER, `
    in vec3 positions, colours; uniform mat4 turn; uniform vec2 zoom; out vec3 place, paint;
    void main() {
      place = mat3(turn) * positions; paint = colours;
      float away = 1. - place.z / 4.;
      gl_Position = vec4(place.xy * zoom, -place.z / 2. * away, away);
    }`);
  compile(gl.FRAGMENT_SHADER, `
    in vec3 place, paint; uniform float coloured; out vec4 pixel;
    void main() {
      float light = max(dot(normalize(cross(dFdx(place), dFdy(place))), normalize(vec3(-.4, .5, .75))), 0.);
      vec3 shown = mix(vec3(.2 + .7 * light), paint * (.75 + .3 * light), coloured);
      pixel = vec4(gl_FrontFacing ? shown : shown * .4, 1.);
    }`);
  gl.linkProgram(program);
  gl.useProgram(program);
  gl.enable(gl.DEPTH_TEST);

  const upload = (name, target) => {
    const bytes = Uint8Array.from(atob(canvas.dataset[name]), (letter) => letter.charCodeAt(0));
    gl.bindBuffer(target, gl.createBuffer());
    gl.bufferData(target, bytes, gl.STATIC_DRAW);
    return bytes.length;
  };
  for (const [name, type] of [["positions", gl.SHORT], ["colours", gl.UNSIGNED_BYTE]]) {
    upload(name, gl.ARRAY_BUFFER);
    gl.enableVertexAttribArray(gl.getAttribLocation(program, name));
    gl.vertexAttribPointer(gl.getAttribLocation(program, name), 3, type, true, 0, 0);
  }
  const corners = upload("faces", gl.ELEMENT_ARRAY_BUFFER) / 4, up = canvas.dataset.up.split(",").map(Number);

  let yaw = 0, pitch = 0, zoom = 1.05;
  const draw = () => {
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    const turn = new DOMMatrix().rotateAxisAngle(1, 0, 0, pitch).rotateAxisAngle(...up, yaw);
    gl.viewport(0, 0, canvas.width, canvas.height);
    gl.uniformMatrix4fv(gl.getUniformLocation(program, "turn"), false, turn.toFloat32Array());
    gl.uniform2f(gl.getUniformLocation(program, "zoom"), (zoom * canvas.height) / canvas.width, zoom);
    gl.uniform1f(gl.getUniformLocation(program, "coloured"), coloured.checked);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    gl.drawElements(gl.TRIANGLES, corners, gl.UNSIGNED_INT, 0);
  };
  canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
  canvas.onpointermove = (event) => {
    if (!event.buttons) return;
    yaw += event.movementX / 2;
    pitch += event.movementY / 2;
    draw();
  };
  canvas.onwheel = (event) => {
    event.preventDefault();
    zoom *= Math.exp(-event.deltaY / 1000);
    draw();
  };
  coloured.onchange = window.onresize = draw;
  draw();
})();
