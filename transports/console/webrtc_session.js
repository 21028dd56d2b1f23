// One WebRTC session: the signalling, the two data channels and the sound.

import { openSocket } from "./token.js";
import { complain } from "./connection.js";
import { Rpc } from "./rpc.js";
import { Stopwatch } from "./timers.js";

const TELEMETRY_LASTS_MS = 1000;
const SILENCE_MS = 20000;

export class Call {
  /** Resolves to the robot's reason, if it gave one. */
  ended;
  /** The API on the `control` channel. */
  control = null;

  #socket = openSocket("signal");
  #connection;
  #sessionId;
  #teleop;
  #sent = 0;
  #ack = -1;
  #quiet = new Stopwatch();
  #watchdog;
  #reason = "";
  #resolve;

  /** `onTrack` gets the video and the sound. */
  constructor(session, onTrack) {
    this.ended = new Promise((resolve) => (this.#resolve = resolve));
    const connection = new RTCPeerConnection({ iceServers: session.ice_servers });
    this.#connection = connection;
    connection.ontrack = ({ track, receiver }) => {
      receiver.jitterBufferTarget = 0;
      onTrack(track);
    };
    connection.ondatachannel = ({ channel }) => this.#adopt(channel);
    connection.onicecandidate = ({ candidate }) => candidate && this.#tell({ ice: candidate });
    connection.onconnectionstatechange = () => connection.connectionState === "failed" && this.end();
    this.#socket.onclose = () => this.end();
    this.#socket.onmessage = ({ data }) => this.#hear(JSON.parse(data)).catch((error) => {
      this.#reason = error.message;
      this.end();
    });
    this.#expectNews();
  }

  /** Whether commands that are sent now will arrive. */
  get steers() {
    return Boolean(this.control?.open) && this.#quiet.ms < TELEMETRY_LASTS_MS;
  }

  steer(parts) {
    if (this.#teleop.readyState !== "open") return;
    this.#teleop.send(JSON.stringify({ seq: this.#sent++, ack: this.#ack, ...parts }));
  }

  /** Send a microphone's track to the robot's speaker, or null for silence. */
  speak(track) {
    return this.#audio.sender.replaceTrack(track);
  }

  end() {
    clearTimeout(this.#watchdog);
    this.#connection.close();
    this.#socket.close();
    this.#resolve(this.#reason);
  }

  get #audio() {
    return this.#connection.getTransceivers().find(({ receiver }) => receiver.track.kind === "audio");
  }

  async #hear(message) {
    switch (message.type) {
      case "welcome":
        return this.#say({ type: "list" });
      case "list":
        return this.#say({ type: "startSession", peerId: message.producers[0].id });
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
    // The answer still sends nothing unless the offer asked for sound.
    if (this.#audio) this.#audio.direction = "sendrecv";
    await this.#connection.setLocalDescription();
    this.#tell({ sdp: this.#connection.localDescription });
  }

  #adopt(channel) {
    if (channel.label === "control") {
      this.control = new Rpc(channel, complain);
    } else if (channel.label === "teleop") {
      this.#teleop = channel;
      channel.onmessage = ({ data }) => {
        this.#ack = Math.max(this.#ack, JSON.parse(data).seq);
        this.#quiet.restart();
        this.#expectNews();
      };
    }
  }

  #expectNews() {
    clearTimeout(this.#watchdog);
    this.#watchdog = setTimeout(() => this.end(), SILENCE_MS);
  }

  #tell(content) {
    this.#say({ type: "peer", sessionId: this.#sessionId, ...content });
  }

  #say(message) {
    if (this.#socket.readyState === WebSocket.OPEN) this.#socket.send(JSON.stringify(message));
  }
}
