from tools.rig.workers.protocol import obey
from tools.rig.workers.trainers import Trainers

obey(Trainers())
