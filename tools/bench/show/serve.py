from tools.rig.workers.protocol import obey
from tools.rig.workers.servers import Servers

obey(Servers())
