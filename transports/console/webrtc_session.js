// One WebRTC session with the robot: its signalling, its two data channels and its audio.

import { openSocket } from "./token.js";
import { Rpc } from "./rpc.js";
import { SILENT_MS, Stopwatch } from "./timers.js";

const SESSION_TIMEOUT_MS = 20000;

export class WebRtcSession {
  /** A promise that resolves when the session ends. Its value is the reason, or "". */
  ended;
  /** The JSON-RPC client on the `control` channel, once that is open. */
  control = null;

  #socket;
  #onRefusal;
  #connection;
  #sessionId;
  #teleop;
  #nextSeq = 0;
  #ack = -1;
  #sinceTelemetry = new Stopwatch();
  #watchdog;
  #reason = "";
  #resolve;

  /** `onTrack` is called with the video track and with the audio track. */
  constructor({ session, onRefusal }, onTrack) {
    this.ended = new Promise((resolve) => (this.#resolve = resolve));
    const connection = new RTCPeerConnection({ iceServers: session.ice_servers });
    this.#connection = connection;
    this.#socket = openSocket("signal");
    this.#onRefusal = onRefusal;
    connection.ontrack = ({ track, receiver }) => {
      receiver.jitterBufferTarget = 0;
      onTrack(track);
    };
    connection.ondatachannel = ({ channel }) => this.#onDataChannel(channel);
    connection.onicecandidate = ({ candidate }) => candidate && this.#sendPeerSignal({ ice: candidate });
    connection.onconnectionstatechange = () => connection.connectionState === "failed" && this.end();
    this.#socket.onclose = () => this.end();
    this.#socket.onmessage = ({ data }) => this.#onSignal(JSON.parse(data)).catch((error) => {
      this.#reason = error.message;
      this.end();
    });
    this.#resetWatchdog();
  }

  /** Whether the link works: the `control` channel is open, and telemetry arrived recently. */
  get canSteer() {
    return Boolean(this.control?.open) && this.#sinceTelemetry.ms < SILENT_MS;
  }

  steer(parts) {
    if (this.#teleop.readyState !== "open") return;
    this.#teleop.send(JSON.stringify({ seq: this.#nextSeq++, ack: this.#ack, ...parts }));
  }

  /** Send a microphone's track to the robot's speaker, or null for silence. */
  setMicrophone(track) {
    return this.#audio.sender.replaceTrack(track);
  }

  async countVideoFrames() {
    const stats = await this.#connection.getStats().catch(() => new Map());
    return [...stats.values()].find((each) => each.framesDecoded)?.framesDecoded ?? 0;
  }

  end() {
    clearTimeout(this.#watchdog);
    this.control?.close();
    this.#connection.close();
    this.#socket.close();
    this.#resolve(this.#reason);
  }

  get #audio() {
    return this.#connection.getTransceivers().find(({ receiver }) => receiver.track.kind === "audio");
  }

  async #onSignal(message) {
    switch (message.type) {
      case "welcome":
        return this.#sendSignal({ type: "list" });
      case "list":
        return this.#sendSignal({ type: "startSession", peerId: message.producers[0].id });
      case "peer":
        this.#sessionId = message.sessionId;
        return this.#answer(message.sdp);
      case "error":
        this.#reason = message.details;
        return;
      case "endSession":
        return this.end();
    }
  }

  async #answer(offer) {
    await this.#connection.setRemoteDescription(offer);
    // This takes effect only if the robot's offer accepts audio from us.
    if (this.#audio) this.#audio.direction = "sendrecv";
    await this.#connection.setLocalDescription();
    this.#sendPeerSignal({ sdp: this.#connection.localDescription });
  }

  #onDataChannel(channel) {
    if (channel.label === "control") {
      this.control = new Rpc(channel, this.#onRefusal);
    } else if (channel.label === "teleop") {
      this.#teleop = channel;
      channel.onmessage = ({ data }) => {
        this.#ack = Math.max(this.#ack, JSON.parse(data).seq);
        this.#sinceTelemetry.restart();
        this.#resetWatchdog();
      };
    }
  }

  #resetWatchdog() {
    clearTimeout(this.#watchdog);
    this.#watchdog = setTimeout(() => this.end(), SESSION_TIMEOUT_MS);
  }

  #sendPeerSignal(content) {
    this.#sendSignal({ type: "peer", sessionId: this.#sessionId, ...content });
  }

  #sendSignal(message) {
    if (this.#socket.readyState === WebSocket.OPEN) this.#socket.send(JSON.stringify(message));
  }
}
