"""Save a frame of the video, then walk over `teleop`: webrtc_agent.py ws://HOST:8443 TOKEN"""

import asyncio
import json
import sys

import aiohttp
from aiortc import RTCConfiguration, RTCPeerConnection, RTCSessionDescription

SPEED_M_S = 0.3  # The official gait does not start below 0.25. The robot clips what is too fast.


async def signal(socket, connection):
    """Answers the robot's offer, then keeps reading so that its pings are answered."""
    async for message in socket:
        match message.json():
            case {"type": "welcome"}:
                await socket.send_json({"type": "list"})
            case {"type": "list", "producers": [{"id": robot}]}:
                await socket.send_json({"type": "startSession", "peerId": robot})
            case {"type": "peer", "sessionId": session, "sdp": offer}:
                await connection.setRemoteDescription(RTCSessionDescription(**offer))
                await connection.setLocalDescription(await connection.createAnswer())
                answer = {"type": "answer", "sdp": connection.localDescription.sdp}
                await socket.send_json({"type": "peer", "sessionId": session, "sdp": answer})
            case {"type": "error", "details": details}:
                raise RuntimeError(details)
    raise RuntimeError(f"the robot closed the connection with code {socket.close_code}")


async def look_and_walk(connection):
    tracks = asyncio.Queue()
    telemetry = asyncio.Queue()
    connection.on("track", lambda track: track.kind == "video" and tracks.put_nowait(track))

    @connection.on("datachannel")
    def listen(channel):
        if channel.label == "teleop":
            channel.on("message", lambda text: telemetry.put_nowait((channel, json.loads(text))))

    frame = await (await tracks.get()).recv()
    frame.to_image().save("frame.png")
    for seq in range(30):  # Reports come at 10 Hz, so this walks for three seconds.
        teleop, report = await telemetry.get()
        teleop.send(json.dumps({"seq": seq, "ack": report["seq"], "move": {"vx": SPEED_M_S}}))
    print("saved frame.png, and walked to", report["state"]["odom"]["position"])


async def main(url, token):
    # Without an empty list, aiortc would contact a public STUN server.
    connection = RTCPeerConnection(RTCConfiguration(iceServers=[]))
    async with (
        aiohttp.ClientSession(headers={"Authorization": f"Bearer {token}"}) as http,
        http.ws_connect(url) as socket,
        asyncio.TaskGroup() as tasks,
    ):
        signalling = tasks.create_task(signal(socket, connection))
        try:
            await look_and_walk(connection)
        finally:
            signalling.cancel()
            await connection.close()


asyncio.run(main(*sys.argv[1:]))
